#!/bin/sh
# build.sh OUTPUT: without optimization it takes half the time. The standard library is left as
# pprof's build has cached it.
set -eu
cd "$(dirname "$0")"

# From 1.21 on, Go fetches the release that go.mod asks for by itself. Debian 12 has 1.19.
if [ -z "$(go env GOTOOLCHAIN)" ]; then
    release=golang.org/toolchain@v0.0.1-go$(sed -n 's/^go //p' go.mod).linux-$(go env GOARCH)
    (cd / && go mod download "$release")
    root=$(go env GOMODCACHE)/$release
    chmod +x "$root"/bin/* "$root"/pkg/tool/*/*
    PATH=$root/bin:$PATH
fi
exec go build -gcflags='all=-N -l -dwarf=false' -gcflags=std= -ldflags=-w -o "$1"
