/* Ruby's strings, instruction sequences and method names. */
#pragma once

#include "runtimes/language.h"
#include "runtimes/ruby/layout.h"

/* In a build's data. */
enum {
    RUBY_VARIABLES, /* where .data begins */
    RUBY_VARIABLES_END,
    RUBY_IDS, /* the variable that holds the names of IDs; 0 until it is found */
    RUBY_IDS_SEARCHES,
};

/* In the data of an instruction sequence's site. */
enum {
    ISEQ_ENCODED,
    ISEQ_SIZES, /* of its instructions in words, and above those 32 bits of its table of lines */
    ISEQ_LINES,
    ISEQ_SUCC_INDEX,
};

/* Added to a method entry's address, to stand for its C function. */
#define RUBY_C_FUNCTION 1

static inline const struct ruby_layout *ruby_layout(const struct language *ruby)
{
    return ruby->build.layout;
}

static inline bool iseq_covers(const struct cached_site *iseq, uint64_t pc)
{
    return pc - iseq->data[ISEQ_ENCODED] <= (uint32_t)iseq->data[ISEQ_SIZES] * WORD_SIZE &&
           pc % WORD_SIZE == 0;
}

bool ruby_read_function(struct language *ruby, uint64_t code, struct cached_site *site);
uint32_t ruby_read_line(struct language *ruby, const struct cached_site *iseq, uint64_t pc);
