/* Where each version of Perl keeps what we read, on 64-bit machines, with threads or without.
 * tests/e2e/programs/perl_layout.c prints a version's row from its headers: cop.h, sv.h and hv.h.
 */
#pragma once

#include <stdint.h>

/* The same from 5.10 on. */
enum {
    PERL_SV_ANY = 0,
    PERL_SV_FLAGS = 12,
    PERL_SV_ARRAY = 16,
    PERL_SI_STACK = 0,
    PERL_SI_CXSTACK = 8,
    PERL_SI_PREV = 16,
    PERL_HEK_LEN = 4,
    PERL_HEK_KEY = 8,
    /* In an interpreter. */
    PERL_STACK_SP = 0,
    PERL_STACK_BASE = 24,
    PERL_STACK_MAX = 32,
};

struct perl_layout {
    uint16_t minor, si_cxix;
    struct {
        uint16_t size, oldcop, cv, retop;
        uint16_t type_mask, sub, format, eval, eval_block; /* types, and a flag of the third */
    } cx;
    uint16_t cop_line, cop_file; /* without threads, the second leads to a glob */
    struct {
        uint16_t type, stash, gv, file, flags, named_bit; /* the last is 0 before 5.18 */
    } cv;
    uint16_t gv_name, gv_stash, hv_max;
    /* The first is 0 where xpvhv_aux follows the buckets, and the second before 5.14. */
    uint16_t hv_aux, hv_name_count;
};

/* NULL for a version that we do not know. */
const struct perl_layout *perl_layout_of(unsigned minor);
