/* Rounds a series of amounts so that their sum stays right. */
#pragma once

#include "compat/base.h"

/* `owed` starts at 0. Amounts past the range of the result are cut to it. */
static inline int64_t round_carrying(double amount, double *owed)
{
    const double most = 9e18;
    double due = MAX(MIN(amount + *owed, most), -most);
    int64_t paid = amount == 0 ? 0 : (int64_t)(due + (due < 0 ? -0.5 : 0.5));
    *owed = due - (double)paid;
    return paid;
}

static inline int64_t common_divisor(int64_t a, int64_t b)
{
    while (b) {
        int64_t rest = a % b;
        a = b;
        b = rest;
    }
    return llabs(a);
}
