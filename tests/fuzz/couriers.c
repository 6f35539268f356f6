#include "tests/fuzz/couriers.h"

#include "export/formats/pprof.h"
#include "tests/fuzz/fuzz.h"

#define SLICE_SAMPLES 3

struct courier courier_number(unsigned number)
{
    static const char *const texts[COURIER_COUNT] = {
        [TO_PYROSCOPE] = "pyroscope=http://localhost",
        [TO_PARCA] = "parca=http://localhost",
        [TO_OTLP] = "otlp=http://localhost compression=none",
        [TO_HTTP] = "http=http://localhost/files/{host}/{date}/{end}/{name} method=PUT",
    };
    static char *const headers[] = {"Authorization: Bearer a-token"};
    static struct backend backends[COURIER_COUNT];
    static struct http_client *client;
    struct backend *backend = &backends[number % COURIER_COUNT];
    struct error error;
    REQUIRE(backend->kind || backend_parse(texts[number % COURIER_COUNT], backend, &error));
    if (!client)
        client = http_open(&(struct http_options){
            .user_and_password = "user:a-password", .headers = headers, .header_count = 1});
    return (struct courier){backend, client};
}

enum outcome courier_deliver(struct courier *courier, const struct entry *entry,
                             const struct buffer *pprof)
{
    const struct backend_kind *kind = courier->backend->kind;
    struct parcel parcel = {entry, pprof};
    struct profile profile = {0};
    if (!kind->limits.bytes)
        return kind->send(courier, &parcel);
    if (!pprof_decode(pprof->data, pprof->size, &profile, &courier->error))
        return OUTCOME_REFUSED;
    struct slice_limits limits = kind->limits;
    limits.samples = SLICE_SAMPLES;
    struct slicer *slicer = slicer_create(&profile, limits);
    enum outcome outcome = OUTCOME_TAKEN;
    while (outcome == OUTCOME_TAKEN && (parcel.slice = slicer_next(slicer)))
        outcome = kind->send(courier, &parcel);
    slicer_destroy(slicer);
    profile_free(&profile);
    return outcome;
}
