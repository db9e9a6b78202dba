# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Completion for hornet, hornetd and hornet-dir. It knows no command: it reads the program's help.

# Each synopsis in the help on standard input, on one line, as words and brackets with spaces between.
_hornet_synopses() {
	sed -En '/^$/q; s/^Usage: */ /; s/^ +hornet /\n/; /^[A-Z]/!{ s/^ +/ /; s/  +[a-z].*//; p }' |
		sed -z 's/\n \+/ /g' |
		sed -E 's/\[[A-Z]+:\]|\[[:,][A-Z]+\]//g; s/[a-z]+(\|[a-z]+)+/{ & }/g; s/[][{}|]|\.\.\./ & /g'
}

# The words that start the lines of a table of options, such as "  count N, -c N   stop after N".
_hornet_options() {
	sed -En '1,/^$/d; s/^( {2,4}([^ ])| +(--))/\2\3/; T; s/  .*//; s/, /\n/g; p' | cut -d ' ' -f 1
}

# _hornet_fits WORDS SYNOPSIS OPTION...: print the words of SYNOPSIS that can follow WORDS.
#
# The synopsis becomes a regular expression. Each of its words also matches "#", which pads the
# input, so that a beginning is enough. Only a word itself matches that word with "@" after it.
_hornet_fits() {
	local typed=$1 pattern='' word words candidates=() padding='################'
	read -ra words <<<"$2"
	shift 2
	for word in "${words[@]}"; do
		case $word in
		'[' | '{') pattern+='(' ;;
		']') pattern+=')?' ;;
		'}') pattern+=')' ;;
		'|') pattern+='|' ;;
		...) pattern+='+' ;;
		[A-Z]*) pattern+="([^ @#]+ |$word@ |#)" candidates+=("$word") ;;
		*) pattern+="($word@? |#)" candidates+=("$word") ;;
		esac
	done
	for word in "${candidates[@]}"; do
		[[ "$typed$word@ $padding" =~ ^($pattern)#*$ ]] || continue
		if [[ $word == OPTION || $word == CHECK ]]; then printf '%s\n' "$@"; else echo "$word"; fi
	done
}

# _hornet_next PROGRAM [OBJECT WORD...]: what can come next. Placeholders are in upper case.
_hornet_next() {
	local program=$1 help synopsis options
	shift
	if (($# == 0)); then
		help=$("$program" --help 2>/dev/null)
		_hornet_options <<<"$help"
		return
	fi
	help=$("$program" help "$1" 2>/dev/null) || return
	mapfile -t options < <(_hornet_options <<<"$help")
	(($# > 1)) || echo help
	while read -r synopsis; do
		_hornet_fits "${*//[ @#]/_} " "$synopsis" "${options[@]}"
	done < <(_hornet_synopses <<<"$help")
}

_hornet() {
	local cur prev words cword first=1 next
	_init_completion -n : || return

	while ((first < cword)) && [[ ${words[first]} == -* ]]; do
		case ${words[first]} in
		-n | --netns | --log | --pid-file) ((++first)) ;;
		esac
		((++first))
	done
	if ((first > cword)) && [[ $prev == -n || $prev == --netns ]]; then
		next=$(command ls /run/netns 2>/dev/null)
	elif ((first > cword)); then
		next=FILE
	elif ((first == cword - 1)) && [[ $prev == help ]]; then
		next=$(_hornet_next "$1")
	else
		next=$(_hornet_next "$1" "${words[@]:first:cword-first}")
	fi

	case $'\n'$next$'\n' in
	*$'\n'COMMAND$'\n'*) mapfile -t COMPREPLY < <(compgen -c -- "$cur") ;;
	*$'\n'FOLDER$'\n'*) _filedir -d ;;
	*$'\n'FILE$'\n'* | *$'\n'MEASUREMENTS$'\n'* | *$'\n'ARGUMENT$'\n'*) _filedir ;;
	esac
	# Not compgen -W, which would expand the words.
	while read -r next; do
		[[ -z $next || $next != "$cur"* || $next =~ ^[[:upper:]] ]] ||
			[[ $next == -* && $cur != -* ]] || COMPREPLY+=("$next")
	done < <(sort -u <<<"$next")
} && complete -F _hornet hornet hornetd hornet-dir
