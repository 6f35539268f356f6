#!/bin/sh
# Generates ./configure in a git checkout. Release tarballs already have it.
set -eu
cd "$(dirname "$0")"
if ! command -v autoreconf >/dev/null; then
    echo "autogen.sh: autoreconf is missing; install the autoconf and automake packages" >&2
    exit 1
fi
autoreconf --install
