# shellcheck shell=sh disable=SC1090,SC2030,SC2031,SC2154,SC3044
# A session's state is a directory with a file of shell code for each variable (v.NAME) or function
# (f.NAME) that a command has changed. PWD is the working directory. Each file is replaced whole,
# so commands that run at once need no lock. Beneath it all lies $envd_state, a file of exports in
# which earlier releases kept a session.
#
# shell_state.c sets envd_state, envd_count, envd_bytes, envd_path and envd_requested. In these
# functions, $1 is v or f and $2 is a name. "command" passes over the user's functions.

# part SH_STATE_LOAD
envd_is_carried() {
	case $1.$2 in
	?. | ?.envd_* | v.*[!A-Za-z0-9_]* | f.*[!A-Za-z0-9_:.+@-]*) return 1 ;;
	v.BASH_ENV) ;;
	v.BASH_* | v.BASHOPTS | v.BASHPID | v.SHELLOPTS | v.POSIXLY_CORRECT | v.SHLVL | v._ | \
		v.DIRSTACK | v.EPOCHREALTIME | v.EPOCHSECONDS | v.FUNCNAME | v.HISTCMD | v.IFS | \
		v.LINENO | v.OPTIND | v.PIPESTATUS | v.RANDOM | v.SECONDS | v.SRANDOM) return 1 ;;
	esac
}

# Other shells cannot list their functions, so they carry only exported variables.
if [ -n "${BASH_VERSION-}" ]; then
	envd_names() { if [ "$1" = v ]; then compgen -v; else compgen -A function; fi; }
	envd_declare() { if [ "$1" = v ]; then declare -p "$2"; else declare -pf "$2"; fi; }
else
	envd_names() {
		export -p | while IFS='= ' read -r envd_word envd_name _; do
			[ "$1 $envd_word" != 'v export' ] || command echo "$envd_name"
		done
	}
	envd_declare() { eval "[ -z \"\${$2+set}\" ] || echo export $2"; }
	declare() { case $1 in -*x*) export "${2%%=*}"; esac; }
fi

# Prints an entry for each name, and must run in a subshell. The character \036 separates them.
envd_snapshot() {
	unset IFS
	set -f
	for envd_name in $(envd_names "$1"); do
		envd_is_carried "$1" "$envd_name" || continue
		command printf '\036envd %s ' "$envd_name"
		envd_declare "$1" "$envd_name"
		[ "$1" = f ] || eval "command printf %s \"\${$envd_name-}\""
	done
	command printf '\036'
} 2>/dev/null

# Prints the name of each entry that is in only one of two snapshots.
envd_compare() (
	IFS=$(command printf '\036') LC_ALL=C envd_seen=' '
	set -f
	for envd_entry in $1$2; do
		case $envd_entry in
		'') continue ;;
		'envd '*) envd_name=${envd_entry#* } envd_name=${envd_name%% *} ;;
		esac
		case $1 in *"$IFS$envd_entry$IFS"*) case $2 in *"$IFS$envd_entry$IFS"*) continue; esac; esac
		case $envd_seen in *" $envd_name "*) continue; esac
		envd_seen="$envd_seen$envd_name "
		command printf '%s\n' "$envd_name"
	done
)

# Makes room by forgetting the sessions that were used longest ago.
envd_create() (
	command cd "${envd_state%/*}" || exit
	unset IFS
	# shellcheck disable=SC2046
	set -f -- $(command -p ls -t)
	[ $# -lt "$envd_count" ] || { shift $((envd_count - 1)); command -p rm -rf -- "$@"; }
	command -p mkdir "$envd_state.d"
)

envd_store() (
	envd_text=$(envd_declare "$1" "$2")
	[ "${#envd_text}" -le "$envd_bytes" ] || exit
	umask 077
	[ -d "$envd_state.d" ] || envd_create
	{
		command echo "unset -$1 $2"
		if [ "$1" = f ]; then
			! shopt -q extglob || command echo 'shopt -s extglob'
		elif eval "[ -n \"\${$2+set}\" ]"; then
			# alias quotes the value in a way that every shell can read.
			envd_quoted=$(eval "alias value=\"\$$2\""; alias value)
			command printf '%s=%s\n' "$2" "${envd_quoted#*=}"
		fi
		command printf '%s\n' "$envd_text"
	} >|"$envd_state.d/.$$" && command -p mv -f "$envd_state.d/.$$" "$envd_state.d/$1.$2"
) 2>/dev/null

# Stores what has changed since the snapshot in $2, and leaves a new one in envd_now.
envd_update() {
	envd_now=$(envd_snapshot "$1")
	[ "$envd_now" = "$2" ] || envd_compare "$2" "$envd_now" | while IFS= read -r envd_name; do
		! envd_is_carried "$1" "$envd_name" || envd_store "$1" "$envd_name" ||
			command echo "envd: the session has not saved $envd_name: a value is over" \
				"$envd_bytes bytes, or '${envd_state%/*}' cannot be written" >&2
	done
}

envd_finish() {
	set -- "$envd_code"
	unset envd_code
	[ -n "$envd_is_saved" ] || { envd_update v "$envd_variables"; envd_update f "$envd_functions"; }
	envd_is_saved=yes
	return "$1"
}

# The request's variables are set aside while the state is loaded, so that they count as changes.
envd_set_aside() {
	for envd_name; do eval "envd_was_$envd_name=\${$envd_name-}; command unset $envd_name"; done
}
envd_put_back() {
	for envd_name; do eval "command export $envd_name=\"\$envd_was_$envd_name\""; done
}

envd_here=$PWD envd_is_saved=
{
	eval "envd_set_aside $envd_requested"
	command -p touch -c "$envd_state" "$envd_state.d"
	[ ! -f "$envd_state" ] || command . "$envd_state"
	[ ! -d "$envd_state.d" ] || for envd_file in "$envd_state.d"/*; do command . "$envd_file"; done
} 2>/dev/null
[ -n "${BASH_VERSION-}" ] || unset -f declare
envd_variables=$(envd_snapshot v) envd_functions=$(envd_snapshot f)

# A PATH that comes with every command must not undo a virtual environment.
# shellcheck disable=SC2034
case :${PATH-}: in *:"$envd_path":*) envd_was_PATH=$PATH; esac
eval "envd_put_back $envd_requested" 2>/dev/null
if [ "$PWD" != "$envd_here" ]; then
	envd_before=${OLDPWD-}
	command cd "$PWD" 2>/dev/null || {
		command printf "envd: cannot enter the session's directory '%s'; running in '%s'\n" \
			"$PWD" "$envd_here" >&2
		command cd "$envd_here" || :
	}
	OLDPWD=$envd_before
fi
# They count from now on, however the command ends.
[ -z "$envd_requested" ] || { envd_update v "$envd_variables"; envd_variables=$envd_now; }
trap '{ envd_code=$?; set +aeux; } 2>/dev/null; envd_finish && :' EXIT

# part SH_STATE_SAVE
# Follows the script, which may have replaced that trap. "&& :" keeps a trap on ERR from running.
{ envd_code=$?; set +aeux; } 2>/dev/null; envd_finish && :\

