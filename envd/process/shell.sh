# shellcheck shell=sh disable=SC1091,SC2154
# The pieces that shell.c puts around a script.

# part SH_RESTORE_PATH
# Debian's and Alpine's /etc/profile set PATH to one of these two. What the profile has since put
# before or after it stays. This is one line, so that the script keeps its line numbers.
{ for envd_reset in /usr/local/bin:/usr/bin:/bin:/usr/local/games:/usr/games \
	/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin; do \
	case $PATH in *$envd_reset*) \
		PATH=${PATH%%"$envd_reset"*}$ENVD_CHOSEN_PATH${PATH#*"$envd_reset"}; break; \
	esac; done; unset envd_reset ENVD_CHOSEN_PATH; } 2>/dev/null\

# part SH_RUN_PRELUDE
# The argument of -c, for a script that comes in a prelude.
. /proc/self/fd/7 || exit 126; eval "$envd_script"\

# part SH_PRELUDE_BEGIN
# The profile's options must not export, trace or stop the prelude.
{
	case $- in
	*a*) set +a; envd_options=a$- ;;
	*) envd_options=$- ;;
	esac
	set +efuvx
	exec 7<&-
} 2>/dev/null

# part SH_PRELUDE_END
{
	for envd_option in e f u v x a; do
		case $envd_options in *$envd_option*) set "-$envd_option"; esac
	done
} 2>/dev/null
