# The program itself says what may come next.
function __sallyport_complete
    set -l words (commandline -opc)[2..]
    set -l current (commandline -ct)
    set -l lines (command sallyport __complete $words "$current" 2>/dev/null)
    switch "$lines[1]"
        case words
            string join \n -- $lines[2..]
        case files
            # Fish offers files for a command that it knows nothing of.
            complete -C "__sallyport_any_file $current"
        case 'program *'
            set -l position (string split ' ' -- $lines[1])[2]
            complete -C (string join ' ' -- (string escape -- $words[$position..]) "$current")
    end
end
complete -c sallyport -f -a '(__sallyport_complete)'
