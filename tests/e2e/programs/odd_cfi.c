/* Calls the functions of odd_cfi.s. */
#include "modes.h"

void returns_to_itself(void (*work)(long), long ms);
void hides_its_frame(void (*work)(long), long ms);
void calls_from_stub(void (*work)(long), long ms);

static OWN_FRAME void loops(long ms)
{
    __typeof__(returns_to_itself) *volatile unseen = returns_to_itself;
    unseen(spin, ms);
}

static OWN_FRAME void hides(long ms)
{
    FOR_MS(ms, 1)
    hides_its_frame(spin, 1);
}

static OWN_FRAME void detours(long ms)
{
    calls_from_stub(spin, ms);
}

MAIN_OF_MODES(MODE(loops), MODE(hides), MODE(detours))
