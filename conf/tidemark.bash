# SPDX-License-Identifier: MIT
# Bash completion for tidemarkd and tidemarkctl, from what their --help prints.

_tidemark() {
    local word=$2 previous=$3 help words
    help=$("$1" --help 2>/dev/null)
    case $previous in
    -c | --config) mapfile -t COMPREPLY < <(compgen -f -- "$word") && return ;;
    --state-dir) mapfile -t COMPREPLY < <(compgen -d -- "$word") && return ;;
    --mode) words="upsert insert update append snapshot replace" ;;
    --deletes) words="keep delete mark" ;;
    state) words="set clear" ;;
    rejects) words="retry drop" ;;
    *)
        if [[ $word == -* ]]; then
            words=$(grep -o -- '--[a-z-]*' <<<"$help")
        else
            words=$(sed -n 's/^  \([a-z]\+\).*/\1/p' <<<"$help")
        fi
        ;;
    esac
    mapfile -t COMPREPLY < <(compgen -W "$words" -- "$word" | sort -u)
}

complete -F _tidemark tidemarkd tidemarkctl
