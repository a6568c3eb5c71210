# shellcheck shell=bash
# Completion for bash, with bash-completion. The program itself says what may come next.
_sallyport() {
  # shellcheck disable=SC2034  # _init_completion sets all four.
  local cur prev words cword kind position
  _init_completion -n =: || return
  local -a lines
  mapfile -t lines < <(command sallyport __complete "${words[@]:1:cword-1}" "$cur" 2>/dev/null)
  read -r kind position <<<"${lines[0]-}"
  case $kind in
    words)
      lines=("${lines[@]:1}")
      COMPREPLY=("${lines[@]%%$'\t'*}")
      ;;
    files)
      cur=${cur#--*=}
      _filedir
      ;;
    program)
      # COMP_WORDS is also split at = and :, so the program is further along in it.
      local IFS='' offset=0
      local before="${words[*]:0:position}"
      while [[ -n $before && $offset -lt $COMP_CWORD ]]; do before=${before#"${COMP_WORDS[offset++]}"}; done
      IFS=$' \t\n'
      _command_offset "$offset"
      ;;
  esac
}
complete -F _sallyport sallyport
