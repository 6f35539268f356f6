/* Serves two requests, each in a span of its own.
 *
 *     cc -O2 requests.c $(pkg-config --cflags --libs oldflame-span) -o requests
 *     oldflame record -F 999 -- ./requests
 *     oldflame report --where trace_id=0af7651916cd43dd8448eb211c80319c oldflame.pb.gz
 */
#include <oldflame_span.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static volatile unsigned long result;

__attribute__((noinline)) static void search(void)
{
    for (int i = 0; i < 100000; i++)
        result += i;
}

__attribute__((noinline)) static void check_out(void)
{
    for (int i = 0; i < 100000; i++)
        result *= i;
}

static void read_hex(const char *text, uint8_t *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        bytes[i] = (uint8_t)strtoul((char[]){text[2 * i], text[2 * i + 1], '\0'}, NULL, 16);
}

/* `traceparent` is a valid W3C header: VERSION-TRACE-SPAN-FLAGS. */
static void serve(const char *traceparent, void (*handler)(void))
{
    uint8_t trace_id[16];
    uint8_t span_id[8];
    read_hex(traceparent + 3, trace_id, sizeof trace_id);
    read_hex(traceparent + 36, span_id, sizeof span_id);

    oldflame_span_enter(trace_id, span_id);
    for (clock_t end = clock() + CLOCKS_PER_SEC / 4; clock() < end;)
        handler();
    oldflame_span_exit();
    printf("served %s\n", traceparent);
}

int main(void)
{
    serve("00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01", search);
    serve("00-5d1e88c2a0b94f07913c6e2f4a7b8d90-3c9f02e6d41a7b58-01", check_out);
    return 0;
}
