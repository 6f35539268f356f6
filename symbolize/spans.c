#include "symbolize/spans.h"

#include <string.h>

/* Among spans of one priority, a later one in this order wins. */
static int compare_spans(const void *left, const void *right)
{
    const struct address_span *a = left, *b = right;
    if (a->start != b->start)
        return COMPARE(a->start, b->start);
    return a->end != b->end ? COMPARE(b->end, a->end) : COMPARE(b->value, a->value);
}

/* Gives out the addresses from *at up to `end` among the open spans, the last of which wins. */
static void advance(span_list *open, uint64_t *at, uint64_t end, span_list *flat)
{
    while (open->count && *at < end) {
        struct address_span piece = open->items[open->count - 1];
        if (piece.end <= end)
            open->count--;
        if (piece.end <= *at)
            continue;
        piece.start = *at;
        piece.end = *at = MIN(piece.end, end);
        ARRAY_PUSH(*flat, piece);
    }
    *at = end;
}

void spans_flatten(span_list *spans)
{
    ARRAY_SORT(*spans, compare_spans);
    span_list open = {0}, flat = {0};
    ARRAY_RESERVE(flat, spans->count);
    uint64_t at = 0;
    ARRAY_EACH (span, *spans) {
        advance(&open, &at, span->start, &flat);
        ARRAY_RESERVE(open, 1);
        size_t place = open.count++;
        for (; place && open.items[place - 1].priority > span->priority; place--)
            open.items[place] = open.items[place - 1];
        open.items[place] = *span;
    }
    advance(&open, &at, UINT64_MAX, &flat);
    ARRAY_FREE(open);
    ARRAY_FREE(*spans);
    *spans = flat;
}

static int compare_to_span(const void *key, const void *item)
{
    uint64_t address = *(const uint64_t *)key;
    const struct address_span *span = item;
    return address < span->start ? -1 : address >= span->end;
}

const struct address_span *spans_find(const span_list *spans, uint64_t address)
{
    if (!spans->count)
        return NULL;
    return bsearch(&address, spans->items, spans->count, sizeof *spans->items, compare_to_span);
}
