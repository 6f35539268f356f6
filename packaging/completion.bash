# shellcheck shell=bash
# Completes oldflame's commands, options and choices, all read from its --help.
_oldflame() {
    local word=${COMP_WORDS[COMP_CWORD]} before=${COMP_WORDS[COMP_CWORD - 1]} words value
    # Bash splits --name=value at the equals sign.
    [[ $word == = ]] && word=
    [[ $before == = ]] && before=${COMP_WORDS[COMP_CWORD - 2]}
    if ((COMP_CWORD == 1)); then
        words=$("$1" --help | sed -n '/:$/q; s/^  \([a-z][a-z]*\)  .*/\1/p')
    elif [[ " ${COMP_WORDS[*]:0:COMP_CWORD} " == *" -- "* ]]; then
        [[ $before == -- ]] && words=$(compgen -c -- "$word")
    elif [[ $word == -* ]]; then
        words=$("$1" help "${COMP_WORDS[1]}" 2>/dev/null |
            sed -n 's/^  \(-., \)\{0,1\}\(--[a-z-]*\).*/\2/p')
    else
        value=$("$1" help "${COMP_WORDS[1]}" 2>/dev/null |
            awk -v option="$before" '/^  -/ && ($1 == option "," || $1 == option || $2 == option) {
                print $NF }')
        [[ $value == *"|"* ]] && words=${value//|/ }
    fi
    mapfile -t COMPREPLY < <(compgen -W "$words" -- "$word")
}
complete -o default -F _oldflame oldflame
