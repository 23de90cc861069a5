# shellcheck shell=bash
# Completion of muster's commands and flags for bash.
_muster() {
  local words=("${COMP_WORDS[@]:1:COMP_CWORD}")
  [[ ${words[-1]} != = ]] || words+=('')
  mapfile -t COMPREPLY < <(muster completion offer -- "${words[@]}" 2>/dev/null)
}
complete -o default -F _muster muster
