#compdef sallyport
# The program itself says what may come next.
local -a lines
lines=("${(@f)$(command sallyport __complete "${(@Q)words[2,CURRENT-1]}" "$PREFIX" 2>/dev/null)}")
case $lines[1] in
  words)
    shift lines
    lines=("${(@)lines/$'\t'/:}")
    _describe sallyport lines
    ;;
  files)
    compset -P 1 '--*='
    _files
    ;;
  program\ *)
    local -i position=${lines[1]#program }
    shift position words
    (( CURRENT -= position ))
    _normal
    ;;
esac
