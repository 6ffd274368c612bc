# Completion of the trainwright command, for bash 4.3 or later.
#
# `trainwright completion` appends two tables:
#   _trainwright_commands  for each command, the kind of its operand and then its flags
#   _trainwright_values    for each flag, the kind of its value and then the choices
# shellcheck shell=bash
# shellcheck disable=SC2154 # the tables

# Sets the caller's `words` to those up to the cursor, whole. Bash has also cut them at = and :.
_trainwright_join_words() {
    local rest=${COMP_LINE:0:COMP_POINT} piece blanks
    words=()
    for piece in "${COMP_WORDS[@]:0:COMP_CWORD+1}"; do
        blanks=${rest%%[![:space:]]*}
        if [[ $blanks ]] || ((${#words[@]} == 0)); then
            words+=("")
        fi
        words[-1]+=${rest:${#blanks}:${#piece}}
        rest=${rest:${#blanks}+${#piece}}
    done
}

# _trainwright_offer TYPED KIND [CHOICES]. Bash itself completes paths, and so quotes them.
_trainwright_offer() {
    case $2 in
    file) compopt -o default ;;
    folder) compopt -o dirnames ;;
    # Such as a plugin's path in place of its name.
    text) [[ $1 != */* ]] || compopt -o default ;;
    *) mapfile -t COMPREPLY < <(compgen -W "${3-}" -- "$1") ;;
    esac
}

# Sets the caller's `kind` and `choices` for a flag's value.
_trainwright_look_up() {
    read -r kind choices <<<"${_trainwright_values[${1//_/-}]-}"
}

# _trainwright_arguments TYPED COMMAND WORD... The last word is the one being completed.
_trainwright_arguments() {
    local typed=$1 current=${*: -1} operand flags word kind='' choices='' takes_flags=true
    read -r operand flags <<<"${_trainwright_commands[$2]-}"

    # kind is set while a flag awaits its value.
    for word in "${@:3:$#-3}"; do
        if [[ $kind ]]; then
            kind=
        elif $takes_flags && [[ $word == -- ]]; then
            takes_flags=false
        elif $takes_flags && [[ $word == -* ]]; then
            _trainwright_look_up "$word"
            [[ $kind != switch ]] || kind=
        else
            operand=none
        fi
    done

    if [[ $kind ]]; then
        _trainwright_offer "$typed" "$kind" "$choices"
    elif $takes_flags && [[ $current == --*=* ]]; then
        _trainwright_look_up "${current%%=*}"
        _trainwright_offer "$typed" "$kind" "$choices"
    elif $takes_flags && [[ $current == -* || $operand == none ]]; then
        _trainwright_offer "${typed//_/-}" choice "$flags"
    else
        _trainwright_offer "$typed" "$operand"
    fi
}

_trainwright() {
    local typed=$2 words
    _trainwright_join_words
    COMPREPLY=()
    if [[ ${words[*]: -2} == *[\<\>]* ]]; then
        _trainwright_offer "$typed" file
    elif ((${#words[@]} == 2)); then
        _trainwright_offer "$typed" choice "${!_trainwright_commands[*]} help --help --version"
    elif ((${#words[@]} == 3)) && [[ ${words[1]} =~ ^(help|--help|-h)$ ]]; then
        _trainwright_offer "$typed" choice "${!_trainwright_commands[*]}"
    elif ((${#words[@]} > 2)); then
        _trainwright_arguments "$typed" "${words[@]:1}"
    fi
}

complete -F _trainwright trainwright
