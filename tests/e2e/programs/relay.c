/* One link of a chain through files that are each built another way. -DRELAY and -DNEXT name it
 * and what it calls. */
#include "burn.h"

void RELAY(long ms);
void NEXT(long ms);

OWN_FRAME void RELAY(long ms)
{
    volatile char frame[200];
    frame[0] = 0;
    NEXT(ms + frame[0]);
}

#ifdef WITH_MAIN
int main(int argc, char **argv)
{
    RELAY(number_argument(argc, argv, 1, 200));
    return 0;
}
#endif
