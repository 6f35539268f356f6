/* Keeps a quarter of a CPU busy until it is killed. */
#include <time.h>
#include <unistd.h>

int main(void)
{
    for (;;) {
        for (clock_t start = clock(); clock() - start < CLOCKS_PER_SEC / 250;)
            continue;
        usleep(12000);
    }
}
