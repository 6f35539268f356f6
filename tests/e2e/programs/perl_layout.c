/* Prints the row of runtimes/perl/layout.c for the Perl whose headers this is built against. */
#if __has_include(<EXTERN.h>)
#include <EXTERN.h>
#include <perl.h>

#include "runtimes/perl/layout.h"

#define SAME(ours, theirs) _Static_assert((ours) == (theirs), #ours)
SAME(PERL_SV_ANY, offsetof(SV, sv_any));
SAME(PERL_SV_FLAGS, offsetof(SV, sv_flags));
SAME(PERL_SV_ARRAY, offsetof(SV, sv_u));
SAME(PERL_SI_STACK, offsetof(PERL_SI, si_stack));
SAME(PERL_SI_CXSTACK, offsetof(PERL_SI, si_cxstack));
SAME(PERL_SI_PREV, offsetof(PERL_SI, si_prev));
SAME(PERL_HEK_LEN, offsetof(HEK, hek_len));
SAME(PERL_HEK_KEY, offsetof(HEK, hek_key));
SAME(0, offsetof(PERL_CONTEXT, cx_type));
#ifdef USE_ITHREADS
SAME(PERL_STACK_SP, offsetof(PerlInterpreter, Istack_sp));
SAME(PERL_STACK_BASE, offsetof(PerlInterpreter, Istack_base));
SAME(PERL_STACK_MAX, offsetof(PerlInterpreter, Istack_max));
SAME(offsetof(PerlInterpreter, Icurcop) + 8, offsetof(PerlInterpreter, Icurstack));
SAME(offsetof(PerlInterpreter, Icurcop) + 16, offsetof(PerlInterpreter, Icurstackinfo));
#define COP_FILE cop_file
#else
#define COP_FILE cop_filegv
#endif

#ifndef CXp_EVALBLOCK
#define CXp_EVALBLOCK CXp_TRYBLOCK
#endif
#ifdef CVf_NAMED
#define CV_GV xcv_gv_u
#define NAMED_BIT __builtin_ctz(CVf_NAMED)
#else
#define CV_GV xcv_gv
#define NAMED_BIT 0
#endif
#if PERL_VERSION >= 36
#define HV_AUX offsetof(struct xpvhv_with_aux, xhv_aux)
#else
#define HV_AUX (size_t)0
#endif
#if PERL_VERSION >= 14
#define NAME_COUNT offsetof(struct xpvhv_aux, xhv_name_count)
#else
#define NAME_COUNT (size_t)0
#endif
#undef printf

int main(void)
{
    printf("{%d, %zu, {%zu, %zu, %zu, %zu, %d, %d, %d, %d, %d}, %zu, %zu, {%d, %zu, %zu, %zu, %zu, "
           "%d}, "
           "%zu, %zu, %zu, %zu, %zu},\n",
           PERL_VERSION, offsetof(PERL_SI, si_cxix), sizeof(PERL_CONTEXT),
           offsetof(PERL_CONTEXT, blk_oldcop), offsetof(PERL_CONTEXT, blk_sub.cv),
           offsetof(PERL_CONTEXT, blk_sub.retop), CXTYPEMASK, CXt_SUB, CXt_FORMAT, CXt_EVAL,
           CXp_EVALBLOCK, offsetof(COP, cop_line), offsetof(COP, COP_FILE), SVt_PVCV,
           offsetof(XPVCV, xcv_stash), offsetof(XPVCV, CV_GV), offsetof(XPVCV, xcv_file),
           offsetof(XPVCV, xcv_flags), NAMED_BIT, offsetof(XPVGV, xiv_u), offsetof(XPVGV, xnv_u),
           offsetof(XPVHV, xhv_max), HV_AUX, NAME_COUNT);
    return 0;
}
#endif
