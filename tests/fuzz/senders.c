#include "tests/fuzz/senders.h"

#include "export/formats/pprof.h"
#include "tests/fuzz/fuzz.h"

#define SLICE_SAMPLES 3

struct sender sender_number(unsigned number)
{
    static const char *const texts[SENDER_COUNT] = {
        [TO_PYROSCOPE] = "pyroscope=http://localhost",
        [TO_PARCA] = "parca=http://localhost",
        [TO_OTLP] = "otlp=http://localhost compression=none",
        [TO_HTTP] = "http=http://localhost/files/{host}/{date}/{end}/{name} method=PUT",
    };
    static char *const headers[] = {"Authorization: Bearer a-token"};
    static struct backend backends[SENDER_COUNT];
    static struct http_client *client;
    struct backend *backend = &backends[number % SENDER_COUNT];
    struct error error;
    REQUIRE(backend->kind || backend_parse(texts[number % SENDER_COUNT], backend, &error));
    if (!client)
        client = http_open(&(struct http_options){
            .user_and_password = "user:a-password", .headers = headers, .header_count = 1});
    return (struct sender){backend, client};
}

enum outcome sender_deliver(struct sender *sender, const struct entry *entry,
                            const struct buffer *pprof)
{
    const struct backend_kind *kind = sender->backend->kind;
    struct payload payload = {entry, pprof};
    struct profile profile = {0};
    if (!kind->limits.bytes)
        return kind->send(sender, &payload);
    if (!pprof_decode(pprof->data, pprof->size, &profile, &sender->error))
        return OUTCOME_REFUSED;
    struct slice_limits limits = kind->limits;
    limits.samples = SLICE_SAMPLES;
    struct slicer *slicer = slicer_create(&profile, limits);
    enum outcome outcome = OUTCOME_TAKEN;
    while (outcome == OUTCOME_TAKEN && (payload.slice = slicer_next(slicer)))
        outcome = kind->send(sender, &payload);
    slicer_destroy(slicer);
    profile_free(&profile);
    return outcome;
}
