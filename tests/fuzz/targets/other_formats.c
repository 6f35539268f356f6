/* Folded text, JFR and a day's summary, into the reports that the pprof target leaves out. */
#include "export/formats/any_format.h"
#include "export/formats/gzip.h"
#include "export/formats/pprof.h"
#include "export/report/formats.h"
#include "export/report/summary.h"
#include "tests/fuzz/sample_profile.h"

enum {
    AS_JFR = 1,
    AS_SPEEDSCOPE = 2,
    FROM_SUMMARY = 4,
};

static void add_profile(struct merge *merge, struct cursor bytes)
{
    struct profile profile = {0};
    struct error error;
    if (profile_decode(bytes.at, bytes.left, &profile, &error) && merge_wants(merge, &profile))
        merge_add(merge, &profile, SIDE_MAIN, &error);
    profile_free(&profile);
}

static void add_sample_window(struct summary *summary, uint32_t checksum)
{
    AUTO_BUFFER struct buffer bytes = {0};
    struct profile window = {0};
    struct error error;
    append_sample_profile(false, &bytes);
    REQUIRE(pprof_decode(bytes.data, bytes.size, &window, &error));
    summary_add(summary, &(struct entry){window.time_ns, .checksum = checksum}, &window);
    profile_free(&window);
}

/* It is packed here, or no change would get past gzip's checksum. */
static void add_summary(struct merge *merge, struct cursor plain)
{
    AUTO_BUFFER struct buffer packed = {0};
    struct gzip_writer writer;
    gzip_begin(&writer, &packed);
    gzip_write(&writer, plain.at, plain.left);
    gzip_end(&writer);
    struct summary summary = {.windows = {0}};
    struct error error;
    ARRAY(const struct summary_window *) windows = {0};
    if (summary_decode(packed.data, packed.size, &summary))
        add_sample_window(&summary, 9);
    ARRAY_EACH (window, summary.windows)
        if (!window->is_left_out)
            ARRAY_PUSH(windows, window);
    if (windows.count && merge_wants(merge, &summary.pool.profile))
        merge_add_summarized(merge, &summary, windows.items, windows.count, SIDE_MAIN, &error);
    ARRAY_FREE(windows);
    summary_free(&summary);
}

static bool run(uint8_t mode, struct cursor *input)
{
    struct merge merge = {.plan = {KEEP_TIMELINE, LABEL_THREAD}};
    (mode & FROM_SUMMARY ? add_summary : add_profile)(&merge, next_part(input));
    const struct top_options options = {.functions = {"main", "main", "cart"}};
    AUTO_BUFFER struct buffer out = {0};
    bool has_samples = merge.pool.profile.samples.count;
    /* JFR has an event for each sample, and millions would leave no time for other inputs. */
    if (has_samples && mode & AS_JFR && merge.magnitude < 1e4 * merge_worth_of_sample(&merge))
        format_jfr(&merge, &out);
    else if (has_samples && mode & AS_SPEEDSCOPE)
        format_speedscope(&merge, VIEW_FUNCTION, &out);
    else if (has_samples)
        (mode >> 7 ? format_top : format_json)(&merge, &options, &out);
    merge_free(&merge);
    return out.size > 0;
}

static void add_seeds(seed_list *seeds)
{
    AUTO_BUFFER struct buffer pprof = {0}, jfr = {0}, packed = {0}, plain = {0};
    struct merge merge = {.plan = {KEEP_TIMELINE, LABEL_THREAD}};
    append_sample_profile(false, &pprof);
    add_profile(&merge, cursor_over(pprof.data, pprof.size));
    format_jfr(&merge, &jfr);
    merge_free(&merge);
    struct summary summary = {.windows = {0}};
    struct error error;
    add_sample_window(&summary, 1);
    add_sample_window(&summary, 2);
    summary_encode(&summary, &packed);
    summary_free(&summary);
    REQUIRE(gzip_inflate(packed.data, packed.size, MIB, &plain, &error));
    for (int mode = 0; mode <= AS_SPEEDSCOPE; mode++) {
        seed_begin(seeds, mode);
        seed_text(seeds, "main;work_[j];write_[k] 12\r\n\n# note\nmain;cart 0.5\n");
        seed_begin(seeds, mode);
        seed_part(seeds, jfr.data, jfr.size);
        seed_begin(seeds, mode | FROM_SUMMARY);
        seed_part(seeds, plain.data, plain.size);
    }
}

const struct fuzz_target other_formats_target = {"other_formats", add_seeds, run};
