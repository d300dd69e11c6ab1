# shellcheck shell=sh
# Goes in /etc/profile.d, where it runs before the other files. /etc/profile may just have reset
# PATH, so this puts back the one that was chosen for a command or a terminal of envd's.
if [ -n "${ENVD_CHOSEN_PATH-}" ]; then
	PATH=$ENVD_CHOSEN_PATH
	unset ENVD_CHOSEN_PATH
fi
