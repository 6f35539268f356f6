# Turns the output of `oldflame --help` into a config file in which every option is commented out.
BEGIN {
    print "# oldflame's settings, as `name = value`; see oldflame.conf(5). Check them with"
    print "# `oldflame config`. Defaults are in parentheses. A typical host needs two lines:"
    print "#"
    print "#   backend = pyroscope=https://profiles.example.com"
    print "#   label = env=production"
}

function end_option() {
    if (setting)
        printf "\n%s#%s\n", help, setting
    setting = help = ""
}

# The rest are flags only.
/^Reports/ { exit }

/^[A-Z].*:$/ {
    end_option()
    printf "\n## %s\n", substr($0, 1, length - 1)
}

/^  -/ {
    end_option()
    sub(/^  (-., )?--/, "")
    if ($1 != "config")
        setting = $1 " = " (NF > 1 ? $2 : "yes")
}

/^        / { help = help "# " substr($0, 9) "\n" }

END { end_option() }
