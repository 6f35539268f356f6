#!/bin/sh
# embed.sh MARKUP STYLE MODULE...: prints the page's files as C.
# The modules become one, so each must follow those that it imports from.
set -eu

as_string() {
    echo "const char $1[] = {"
    od -An -v -to1 | sed "s/ *\([0-7][0-7]*\)/'\\\\\1',/g"
    echo '0};'
}

echo '#include "export/report/assets.h"'
as_string page_markup <"$1"
as_string page_style <"$2"
shift 2
sed -e '/^import .*;$/d' -e '/^import {$/,/;$/d' -e 's/^export //' "$@" | as_string page_script
