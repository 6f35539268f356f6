#include "compat/demangler.h"

#include "compat/text.h"

#ifdef HAVE_DEMANGLER
#define HAVE_DECL_BASENAME 1
#ifdef HAVE_LIBIBERTY_DEMANGLE_H
#include <libiberty/demangle.h>
#else
#include <demangle.h>
#endif
#endif

bool is_mangled(const char *symbol)
{
    return text_after(symbol, "_Z") || text_after(symbol, "_R");
}

char *demangler_run(const char *symbol, bool with_parameters)
{
#ifdef HAVE_DEMANGLER
    int parameters = with_parameters ? DMGL_PARAMS | DMGL_RET_DROP : 0;
    if (is_mangled(symbol))
        return cplus_demangle(symbol, DMGL_AUTO | DMGL_ANSI | parameters);
#endif
    (void)symbol, (void)with_parameters;
    return NULL;
}
