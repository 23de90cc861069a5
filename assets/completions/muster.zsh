#compdef muster
# Completion of muster's commands and flags for zsh.
_muster() {
  local -a offers=(${(f)"$(muster completion offer -- "${(@)words[2,CURRENT]}" 2>/dev/null)"})
  if (( $#offers )); then compadd -a offers; else _files; fi
}
if [[ $funcstack[1] == _muster ]]; then _muster; else compdef _muster muster; fi
