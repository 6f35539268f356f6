/* What servers answer, as libcurl hands it over. */
#include "tests/fuzz/sample_profile.h"
#include "tests/fuzz/scratch.h"
#include "tests/fuzz/senders.h"
#include "tests/fuzz/stand_ins.h"

enum errand {
    CHECK,
    SEND_PROFILE = SENDER_COUNT,
    SEND_SYMBOLS = 2 * SENDER_COUNT,
    ERRAND_MASK = 3 * SENDER_COUNT,
};

static enum outcome run_errand(struct sender *sender, enum errand errand)
{
    static struct buffer pprof;
    const struct backend_kind *kind = sender->backend->kind;
    if (errand == SEND_SYMBOLS && kind->send_symbols) {
        AUTO_CLOSE int fd = file_with(cursor_over("ELF", 3), 0);
        return kind->send_symbols(sender, &(struct symbol_file){"00ff", fd, 3});
    }
    if (errand != SEND_PROFILE)
        return kind->check(sender);
    if (!pprof.size)
        append_sample_profile(false, &pprof);
    return sender_deliver(sender, &(struct entry){0}, &pprof);
}

static bool run(uint8_t mode, struct cursor *input)
{
    struct sender sender = sender_number(mode);
    take_replies_from(input);
    enum outcome outcome = run_errand(&sender, mode & ERRAND_MASK);
    REQUIRE(outcome == OUTCOME_TAKEN || sender.error.text[0]);
    REQUIRE(sender.retry_after >= 0 && sender.retry_after <= 3600 * NS_PER_SECOND);
    REQUIRE(!strstr(sender.error.text, "a-password") && !strstr(sender.error.text, "a-token"));
    return outcome == OUTCOME_TAKEN || strstr(sender.error.text, "words");
}

struct reply_text {
    const char *status, *headers, *body;
    size_t body_size;
};

#define REPLY(status, headers, body) ((struct reply_text){#status, headers, body, sizeof(body) - 1})
/* A gRPC-web reply, whose message has this size. */
#define GRPC(size, message) REPLY(200, "", "\0\0\0\0" size message "\x80\0\0\0\x0egrpc-status:0\n")

static void add_seeds(seed_list *seeds)
{
    const struct reply_text done = REPLY(200, "Content-Type: application/proto\r\n", "");
    const struct reply_text grpc_done = GRPC("\0", ""), grpc_wanted = GRPC("\2", "\x08\x01");
    const struct {
        unsigned mode;
        struct reply_text replies[4];
    } examples[] = {
        {TO_PYROSCOPE + CHECK, {REPLY(400, "", "no profiles received")}},
        {TO_PYROSCOPE + SEND_PROFILE, {done, REPLY(429, "Retry-After: 2\r\n", "words a-token")}},
        {TO_PYROSCOPE + SEND_SYMBOLS, {REPLY(200, "", "\x08\x01"), done, done}},
        {TO_PYROSCOPE + SEND_SYMBOLS, {REPLY(200, "", "\x12\x11words in-progress")}},
        {TO_PARCA + CHECK, {REPLY(200, "grpc-status: 8\r\ngrpc-message: some%20words\r\n", "")}},
        {TO_PARCA + SEND_PROFILE, {grpc_done}},
        {TO_PARCA + SEND_SYMBOLS,
         {grpc_wanted, GRPC("\5", "\x0a\x03\x12\x01i"), grpc_done, grpc_done}},
        {TO_PARCA + SEND_SYMBOLS,
         {grpc_wanted, GRPC("\7", "\x0a\x05\x18\x02\x22\x01u"), done, grpc_done}},
        {TO_OTLP + CHECK, {REPLY(200, "", "\x0a\x09\x08\x01\x12\x05words")}},
        {TO_OTLP + SEND_PROFILE, {REPLY(500, "", "\x12\x05words")}},
        {TO_HTTP + CHECK, {REPLY(405, "", "")}},
        {TO_HTTP + SEND_PROFILE,
         {REPLY(503, "Retry-After: Wed, 21 Oct 2015 07:28:00 GMT\r\n", "words a-password")}},
        {TO_HTTP + SEND_SYMBOLS, {REPLY(404, "", "<html>"), done}},
    };
    for (size_t i = 0; i < COUNT_OF(examples); i++) {
        seed_begin(seeds, (uint8_t)examples[i].mode);
        for (size_t n = 0; n < COUNT_OF(examples->replies) && examples[i].replies[n].status; n++) {
            const struct reply_text *reply = &examples[i].replies[n];
            seed_text(seeds, reply->status);
            seed_text(seeds, reply->headers);
            seed_part(seeds, reply->body, reply->body_size);
        }
    }
}

const struct fuzz_target backend_replies_target = {"backend_replies", add_seeds, run};
