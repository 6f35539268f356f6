#!/bin/sh
# build.sh OUTPUT: without optimization it takes half the time. The standard library is left as
# pprof's build has cached it.
cd "$(dirname "$0")" && exec go build -gcflags='all=-N -l -dwarf=false' -gcflags=std= -ldflags=-w -o "$1"
