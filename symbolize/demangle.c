#include "symbolize/demangle.h"

#include <ctype.h>
#include <string.h>

#include "compat/demangler.h"
#include "compat/memory.h"
#include "compat/text.h"

static bool is_clone_suffix(const char *suffix)
{
    static const char *const numbered[] = {
        ".cold.",  ".__part.", ".part.",     ".isra.",        ".constprop.", ".llvm.",
        ".clone.", ".__uniq.", ".lto_priv.", ".specialized.", ".localalias."};
    for (size_t i = 0; i < COUNT_OF(numbered); i++) {
        const char *rest = text_after(suffix, numbered[i]);
        if (rest && isdigit((unsigned char)*rest))
            return true;
    }
    return strcmp(suffix, ".cold") == 0 || strcmp(suffix, ".localalias") == 0;
}

size_t symbol_stem_length(const char *symbol)
{
    const char *end = symbol + strcspn(symbol, ".@");
    while (*end == '.' && !is_clone_suffix(end))
        end += 1 + strcspn(end + 1, ".@");
    return (size_t)(end - symbol);
}

bool is_clone(const char *symbol)
{
    /* Link-time optimization gives these to statics, to keep their names apart. */
    static const char *const renamings[] = {".lto_priv.", ".llvm.", ".__uniq."};
    const char *suffix = symbol + symbol_stem_length(symbol);
    for (size_t i = 0; i < COUNT_OF(renamings); i++) {
        const char *number = text_after(suffix, renamings[i]);
        if (number)
            return strchr(number, '.');
    }
    return *suffix == '.';
}

char *demangle(const char *symbol)
{
    size_t length = symbol_stem_length(symbol);
    if (!length || !symbol[length])
        return demangler_run(symbol, false);
    AUTO_FREE char *stem = format_string("%.*s", (int)length, symbol);
    AUTO_FREE char *readable = demangler_run(stem, false);
    const char *stub_suffix = strchr(symbol, '@');
    return format_string("%s%s", readable ? readable : stem, stub_suffix ? stub_suffix : "");
}
