#include "symbolize/demangle.h"

#include <ctype.h>
#include <string.h>

#include "compat/memory.h"
#include "compat/text.h"

#ifdef HAVE_DEMANGLER
#define HAVE_DECL_BASENAME 1
#ifdef HAVE_LIBIBERTY_DEMANGLE_H
#include <libiberty/demangle.h>
#else
#include <demangle.h>
#endif
#endif

static bool is_clone_suffix(const char *suffix)
{
    static const char *const numbered[] = {
        ".cold.",  ".part.",   ".isra.",     ".constprop.",   ".llvm.",
        ".clone.", ".__uniq.", ".lto_priv.", ".specialized.", ".localalias."};
    for (size_t i = 0; i < COUNT_OF(numbered); i++) {
        const char *rest = text_after(suffix, numbered[i]);
        if (rest && isdigit((unsigned char)*rest))
            return true;
    }
    return strcmp(suffix, ".cold") == 0 || strcmp(suffix, ".localalias") == 0;
}

static size_t stem_length(const char *symbol)
{
    const char *end = symbol + strcspn(symbol, ".@");
    while (*end == '.' && !is_clone_suffix(end))
        end += 1 + strcspn(end + 1, ".@");
    return (size_t)(end - symbol);
}

static char *demangle_stem(const char *stem)
{
#ifdef HAVE_DEMANGLER
    if (text_after(stem, "_Z") || text_after(stem, "_R"))
        return cplus_demangle(stem, DMGL_AUTO | DMGL_ANSI);
#endif
    (void)stem;
    return NULL;
}

char *demangle(const char *symbol)
{
    size_t length = stem_length(symbol);
    if (!length || !symbol[length])
        return demangle_stem(symbol);
    AUTO_FREE char *stem = format_string("%.*s", (int)length, symbol);
    AUTO_FREE char *readable = demangle_stem(stem);
    const char *stub_suffix = strchr(symbol, '@');
    return format_string("%s%s", readable ? readable : stem, stub_suffix ? stub_suffix : "");
}
