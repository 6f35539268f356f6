# Fills in docs/oldflame.1.in, with the commands and options that `oldflame --help` prints.
# Usage: oldflame --help | awk -v version=V -f manual.awk - oldflame.1.in
function roff(text) {
    gsub(/\\/, "\\e", text)
    gsub(/-/, "\\-", text)
    sub(/^ +/, "", text)
    return "\\&" text
}

NR == FNR {
    if (/^[A-Z].*:$/)
        help = help (titles++ ? "" : ".SH OPTIONS\n") ".SS " substr($0, 1, length($0) - 1) "\n"
    else if (/^  -/)
        help = help ".TP\n\\fB" roff($0) "\\fR\n"
    else if (/^  [a-z]/)
        help = help ".TP\n.B " $1 "\n" roff(substr($0, length($1) + 3)) "\n"
    else if (/^    /)
        help = help roff($0) "\n"
    next
}

$0 == "@HELP@" {
    printf "%s", help
    next
}

{
    sub(/@VERSION@/, version)
    print
}
