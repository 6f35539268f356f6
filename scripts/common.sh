# shellcheck shell=sh
# Shared by the scripts that set up a fresh machine. They run from the top of the tree.

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

# listed COLUMN FILE...: the package names in that column of tests/packages/*.txt and its like.
listed() {
    column=$1
    shift
    awk -v column="$column" '!/^#/ && $column != "" && $column != "-" { print $column }' "$@" |
        sort -u
}

install_with_apt() {
    missing=$(listed 1 "$@" | while read -r name; do
        dpkg-query -W -f '${Status}' "$name" 2>/dev/null | grep -q 'ok installed' || echo "$name"
    done)
    [ -n "$missing" ] || return 0
    as_root apt-get -qq update
    # shellcheck disable=SC2086 # one word a package
    as_root env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=600 \
        -o Dpkg::Use-Pty=0 install --no-install-recommends $missing >/dev/null
}

install_with_rpm() {
    missing=$(listed 2 "$@" | while read -r name; do
        rpm -q --whatprovides "$name" >/dev/null || echo "$name"
    done)
    [ -n "$missing" ] || return 0
    # shellcheck disable=SC2086 # one word a package
    as_root "$(command -v dnf || command -v yum)" -y install $missing || {
        echo "Some of these are in EPEL, or in the CodeReady Builder (PowerTools) or Optional" \
            "repository: enable those and try again." >&2
        return 1
    }
}

# install_packages FILE...: installs those of the listed packages that are missing.
install_packages() {
    if command -v apt-get >/dev/null; then
        install_with_apt "$@"
    elif command -v rpm >/dev/null; then
        install_with_rpm "$@"
    else
        echo "There is no apt, dnf or yum here: install the likes of $* yourself." >&2
    fi
}

# build_go_tools: compiles them into Go's cache, which takes longer than all else in the set-up.
# Where Go is yet to be installed, the tests do it.
build_go_tools() {
    { go tool -n pprof && tests/e2e/otlp_receiver/build.sh /dev/null; } >/dev/null 2>&1 || :
}

# build_here: leaves ./oldflame.
build_here() {
    [ -x configure ] || ./autogen.sh
    [ -f Makefile ] || ./configure --quiet
    make -s -j "$(nproc)" V=0
}
