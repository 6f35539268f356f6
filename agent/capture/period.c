#include "agent/capture/period.h"

#include "compat/base.h"
#include "compat/random.h"

enum {
    CANDIDATES = 48,
    /* Work that comes back to the same few phases within this many rounds is in step. */
    ROUNDS_CHECKED = 32,
};

/* Grows as the ratio of the two nears a simple fraction. */
static double resonance(int64_t a, int64_t b)
{
    int64_t shorter = MIN(a, b);
    double sum = 0;
    for (int64_t rounds = 1; rounds <= ROUNDS_CHECKED; rounds++) {
        int64_t drift = rounds * MAX(a, b) % shorter;
        sum += (double)shorter / (double)(rounds * (MIN(drift, shorter - drift) + 1));
    }
    return sum;
}

/* cpu-clock sets each expiry from the one before (perf_swevent_hrtimer), so it never drifts. Chance
 * keeps it out of step with any given period, and the choice far out of step with the usual ones.
 */
int64_t choose_timer_period(int64_t period_ns, uint64_t seed)
{
    static const int64_t usual_ms[] = {1,   4,   10,   20,   50,   100,   200,
                                       250, 500, 1000, 2000, 5000, 10000, 60000};
    const double rate = (double)NS_PER_SECOND / (double)period_ns;
    const int64_t longest = (int64_t)(NS_PER_SECOND / (rate + MAX(0.005 * rate, 0.25)));
    const int64_t shortest = (int64_t)(NS_PER_SECOND / (rate + MAX(0.02 * rate, 0.75)));
    int64_t best = 0;
    double least = 0;
    for (int i = 0; i < CANDIDATES; i++) {
        int64_t period = shortest + (int64_t)random_next(&seed, (uint64_t)(longest - shortest));
        double sum = resonance(period, period_ns);
        for (size_t usual = 0; usual < COUNT_OF(usual_ms); usual++)
            sum += resonance(period, usual_ms[usual] * NS_PER_MS);
        if (!best || sum < least) {
            best = period;
            least = sum;
        }
    }
    return best;
}

static bool is_prime(int64_t number)
{
    for (int64_t divisor = 2; divisor * divisor <= number; divisor++)
        if (number % divisor == 0)
            return false;
    return true;
}

int64_t choose_count_period(int64_t about, uint64_t seed)
{
    /* Pages in a megabyte and its multiples, and round numbers of them. */
    static const int64_t usual[] = {256,   1000,  1024,  2560,   4096,
                                    10000, 16384, 25600, 100000, 262144};
    int64_t best = 0;
    double least = 0;
    for (int i = 0; i < CANDIDATES; i++) {
        int64_t period = about - about / 4 + (int64_t)random_next(&seed, (uint64_t)about / 2);
        for (period = MAX(period, 2); !is_prime(period);)
            period--;
        double sum = 0;
        for (size_t count = 0; count < COUNT_OF(usual); count++)
            sum += resonance(period, usual[count]);
        if (!best || sum < least) {
            best = period;
            least = sum;
        }
    }
    return best;
}
