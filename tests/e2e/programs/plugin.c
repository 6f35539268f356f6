/* A library: plugin_entry -> plugin_spin, which -D can rename. */
#include "burn.h"

void plugin_entry(long ms);

static OWN_FRAME void plugin_spin(long ms)
{
    burn_ms(ms);
}

void plugin_entry(long ms)
{
    plugin_spin(ms);
}
