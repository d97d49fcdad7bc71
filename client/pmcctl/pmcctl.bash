# shellcheck shell=bash
# Completion for pmcctl. Commands and options come from its --help, and recordings from its list.

# Names come from other users, so they are only compared: compgen -W would expand them.
_pmcctl_offer() {
    local word
    while IFS= read -r word; do
        [[ $word == "$cur"* ]] && COMPREPLY+=("$word")
    done
}

# What the option takes, as the help calls it; nothing if it is a switch.
_pmcctl_argument() {
    [[ $1 =~ ^--?[a-zA-Z][a-z-]*$ ]] &&
        sed -nE "s/^ +($1, --[a-z-]+|(-., )?$1) ([A-Z][A-Z=]*)( .*)?$/\3/p" <<<"$help"
}

# The ids and names of those whose state matches. A name that JSON has to escape is left out.
_pmcctl_recordings() {
    local row id='"id": *([0-9]+)' name='"name": *"([^"\]+)"' state="\"state\": *\"($1)\""
    "$program" "${source[@]}" list --json 2>/dev/null | tr -d '\n' | sed 's/{ *"id":/\n&/g' |
        while IFS= read -r row || [[ $row ]]; do
            row=${row%%\"labels\":*}
            [[ $row =~ $state ]] || continue
            [[ $row =~ $id ]] && echo "${BASH_REMATCH[1]}"
            [[ $row =~ $name ]] && printf '%q\n' "${BASH_REMATCH[1]}"
        done
}

_pmcctl_value() {
    case $1 in
    PATH | FILE) _filedir ;;
    PIDS) _pids ;;
    USERS) _pmcctl_offer < <(compgen -u) ;;
    FORMAT) _pmcctl_offer < <(sed -nE 's/.*--format FORMAT +//p' <<<"$help" |
        grep -oE '[a-z0-9-]+' | grep -vx or) ;;
    CHOICE) _pmcctl_offer < <(sed -nE "s/^ +$prev CHOICE +([^:]*):.*/\1/p" <<<"$help" |
        grep -oE '[a-z]+' | grep -vx or) ;;
    esac
}

_pmcctl() {
    # shellcheck disable=SC2034 # _init_completion sets them all
    local cur prev words cword split
    _init_completion -s -n : || return

    local program=${words[0]} command='' source=() operands=0 help i word
    __expand_tilde_by_ref program
    help=$("$program" --help 2>/dev/null) || return
    for ((i = 1; i < cword; i++)); do
        word=${words[i]}
        if [[ $help == *'[-- COMMAND'* && $word != -?* ]]; then
            _command_offset "$(_pmcctl_offset "$i")"
            return
        elif [[ $help == *'[-- COMMAND'* && $word == -- ]]; then
            _command_offset "$(_pmcctl_offset $((i + 1)))"
            return
        elif [[ $word == --db=* || $word == --socket=* ]]; then
            source=("${word%%=*}" "${word#*=}")
        elif [[ $word == --db || $word == --socket ]]; then
            source=("$word" "${words[++i]}")
        elif [[ $word == -* ]]; then
            [[ $(_pmcctl_argument "$word") ]] && ((i++))
        elif [[ $command ]]; then
            ((operands++))
        else
            command=$word
            help=$("$program" "$command" --help 2>/dev/null) || return
        fi
    done
    [[ ${source[1]-} ]] && __expand_tilde_by_ref 'source[1]'

    word=$(_pmcctl_argument "$prev")
    if [[ $word ]]; then
        _pmcctl_value "$word"
    elif [[ $cur == -* ]]; then
        _pmcctl_offer < <(sed -nE 's/^ +(-., )?(--[a-z-]+).*/\2/p' <<<"$help")
    elif [[ ! $command ]]; then
        _pmcctl_offer < <(sed -nE '/^ +-/q; s/^  ([a-z][a-z-]*) .*/\1/p' <<<"$help")
    elif [[ ${help%%$'\n'*} == *REC* ]] &&
        [[ ${help%%$'\n'*} == *REC... || $operands -lt $(grep -om1 REC <<<"$help" | wc -l) ]]; then
        [[ $command == stop ]] && word='running|paused' || word='[a-z]+'
        _pmcctl_offer < <(_pmcctl_recordings "$word")
        __ltrim_colon_completions "$cur"
    fi
}

# Where words[$1] is in COMP_WORDS, which bash also splits at = and :.
_pmcctl_offset() {
    local index=0 joined='' wanted
    printf -v wanted %s "${words[@]:0:$1}"
    while ((${#joined} < ${#wanted} && index < COMP_CWORD)); do
        joined+=${COMP_WORDS[index++]}
    done
    echo "$index"
}

complete -F _pmcctl pmcctl
