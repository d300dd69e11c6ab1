# shellcheck shell=sh disable=SC1091,SC2043,SC2154
# The pieces that shell.c puts around a script.

# part SH_RESTORE_PATH
# shell.c puts the fixed values that /etc/profile gives PATH in place of RESETS. What the profile has
# since put before or after one stays. This is one line, so that the script keeps its line numbers.
{ for envd_reset in RESETS; do case :$PATH: in *:$envd_reset:*) \
	PATH=:$PATH:; PATH=${PATH%%:"$envd_reset":*}:$ENVD_CHOSEN_PATH:${PATH#*:"$envd_reset":}; \
	PATH=${PATH#:}; PATH=${PATH%:}; break; \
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
