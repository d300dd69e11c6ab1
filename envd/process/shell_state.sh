# shellcheck shell=sh disable=SC1090,SC2030,SC2031,SC2154,SC3044
# A session's state is a directory with a file of shell code for each variable or function that a
# command has changed. The file's name, its key, is v.NAME or f.NAME. PWD is the working directory.
# Each file is replaced whole, so commands that run at once need no lock. Beneath it all lies
# $envd_state, a file of exports in which earlier releases kept a session.
#
# shell_state.c sets envd_state, envd_count, envd_bytes, envd_path, envd_requested and envd_mark.
# "command" passes over the user's functions. Most of the time here goes on making subshells.

# part SH_STATE_LOAD
envd_is_carried() {
	case $1 in
	?. | ?.envd_* | v.*[!A-Za-z0-9_]* | f.*[!A-Za-z0-9_:.+@-]*) return 1 ;;
	v.BASH_ENV) ;;
	v.BASH_* | v.BASHOPTS | v.BASHPID | v.SHELLOPTS | v.POSIXLY_CORRECT | v.SHLVL | v._ | \
		v.DIRSTACK | v.EPOCHREALTIME | v.EPOCHSECONDS | v.FUNCNAME | v.HISTCMD | v.IFS | \
		v.LINENO | v.OPTIND | v.PIPESTATUS | v.RANDOM | v.SECONDS | v.SRANDOM) return 1 ;;
	esac
}

# Other shells cannot list their functions, so they carry only exported variables.
if [ -n "${BASH_VERSION-}" ]; then
	envd_list() { envd_keys=$(compgen -P v. -v; compgen -P f. -A function); }
	envd_declare() { case $1 in v.*) declare -p "${1#v.}" ;; *) declare -pf "${1#f.}"; esac; }
else
	envd_list() {
		for envd_word in $(export -p); do
			[ "$envd_last" != export ] || envd_keys="$envd_keys v.${envd_word%%=*}"
			envd_last=$envd_word
		done
	}
	envd_declare() { eval "[ -z \"\${${1#v.}+set}\" ] || command echo export ${1#v.}"; }
	declare() { case $1 in -*x*) export "${2%%=*}"; esac; }
fi

# Prints an entry for each key, with a mark between them. It must run in a subshell.
envd_snapshot() {
	unset IFS envd_keys envd_last
	set -f
	envd_list
	for envd_key in $envd_keys; do
		envd_is_carried "$envd_key" || continue
		command printf '%senvd %s ' "$envd_mark" "$envd_key"
		envd_declare "$envd_key"
		[ -n "${BASH_VERSION-}" ] || eval "command printf %s \"\${${envd_key#v.}-}\""
	done
	command printf %s "$envd_mark"
} 2>/dev/null

# Prints the key of each entry that is in only one of two snapshots. It must run in a subshell.
envd_compare() {
	IFS=$envd_mark LC_ALL=C envd_seen=' '
	for envd_entry in $1$2; do
		case $envd_entry in
		'') continue ;;
		'envd '[vf].*) envd_key=${envd_entry#* } envd_key=${envd_key%% *} ;;
		esac
		case $1 in *"$IFS$envd_entry$IFS"*) case $2 in *"$IFS$envd_entry$IFS"*) continue; esac; esac
		case $envd_seen in *" $envd_key "*) continue; esac
		envd_seen="$envd_seen$envd_key "
	done
	command printf %s "$envd_seen"
}

# Makes room by forgetting the sessions that were used longest ago.
envd_create() (
	command cd "${envd_state%/*}" || exit
	# shellcheck disable=SC2046
	set -- $(command -p ls -t)
	[ $# -lt "$envd_count" ] || { shift $((envd_count - 1)); command -p rm -rf -- "$@"; }
	command -p mkdir "$envd_state.d"
)

# Takes a key and its name.
envd_write() {
	envd_text=$(envd_declare "$1")
	[ "${#envd_text}" -le "$envd_bytes" ] || return
	[ -d "$envd_state.d" ] || envd_create
	{
		command echo "unset -${1%%.*} $2"
		if [ "$1" = "f.$2" ]; then
			! shopt -q extglob || command echo 'shopt -s extglob'
		elif eval "[ -n \"\${$2+set}\" ]"; then
			# alias quotes the value in a way that every shell can read.
			envd_quoted=$(eval "alias value=\"\$$2\""; alias value)
			command printf '%s=%s\n' "$2" "${envd_quoted#*=}"
		fi
		command printf '%s\n' "$envd_text"
	} >|"$envd_state.d/.$$" && command -p mv -f "$envd_state.d/.$$" "$envd_state.d/$1"
} 2>/dev/null

# Stores the keys in $1, and those that differ between the snapshots in $2 and $3.
envd_store() (
	unset IFS
	set -f
	umask 077
	for envd_key in $1 $(envd_compare "${2-}" "${3-}"); do
		! envd_is_carried "$envd_key" || envd_write "$envd_key" "${envd_key#?.}" ||
			command echo "envd: the session has not saved ${envd_key#?.}: a value is over" \
				"$envd_bytes bytes, or '${envd_state%/*}' cannot be written" >&2
	done
)

envd_finish() {
	set -- "$envd_code"
	unset envd_code
	if [ -n "$envd_before" ]; then
		envd_after=$(envd_snapshot)
		[ "$envd_after" = "$envd_before" ] || envd_store '' "$envd_before" "$envd_after"
	fi
	envd_before=
	return "$1"
}

# The request's variables are set aside while the state is loaded. Those that then differ from the
# session's are stored at once, so that they count however the command ends.
envd_set_aside() {
	for envd_name; do eval "envd_was_$envd_name=\${$envd_name-}; command unset $envd_name"; done
}
envd_put_back() {
	for envd_name; do
		eval "[ \"\${$envd_name+=\$$envd_name}\" = \"=\$envd_was_$envd_name\" ]" ||
			envd_changed="$envd_changed v.$envd_name"
		eval "command export $envd_name=\"\$envd_was_$envd_name\""
	done
}

envd_here=$PWD envd_changed=
{
	eval "envd_set_aside $envd_requested"
	command -p touch -c "$envd_state" "$envd_state.d"
	[ ! -f "$envd_state" ] || command . "$envd_state"
	[ ! -d "$envd_state.d" ] || for envd_file in "$envd_state.d"/*; do command . "$envd_file"; done
} 2>/dev/null
[ -n "${BASH_VERSION-}" ] || unset -f declare

# A PATH that comes with every command must not undo a virtual environment.
# shellcheck disable=SC2034
case :${PATH-}: in *:"$envd_path":*) envd_was_PATH=$PATH; esac
eval "envd_put_back $envd_requested" 2>/dev/null
if [ "$PWD" != "$envd_here" ]; then
	envd_previous=${OLDPWD-}
	command cd "$PWD" 2>/dev/null || {
		command printf "envd: cannot enter the session's directory '%s'; running in '%s'\n" \
			"$PWD" "$envd_here" >&2
		command cd "$envd_here" || :
		envd_changed="$envd_changed v.PWD"
	}
	OLDPWD=$envd_previous
fi
[ -z "$envd_changed" ] || envd_store "$envd_changed"
envd_before=$(envd_snapshot)
trap '{ envd_code=$?; set +aeux; } 2>/dev/null; envd_finish && :' EXIT

# part SH_STATE_SAVE
# Follows the script, which may have replaced that trap. "&& :" keeps a trap on ERR from running.
{ envd_code=$?; set +aeux; } 2>/dev/null; envd_finish && :\

