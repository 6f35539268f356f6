/* The table as JSON, with amounts in the profile's own unit. docs/reference.md has its members. */
#include "compat/json.h"

#include "compat/clock.h"
#include "export/report/formats.h"
#include "export/report/overview.h"

static void put_span(const struct time_span *span, struct buffer *out)
{
    if (span->start) {
        json_put_number(out, "start", (double)span->start / NS_PER_SECOND);
        json_put_number(out, "end", (double)span->end / NS_PER_SECOND);
    }
    json_put_number(out, "seconds", span_length(span));
    json_put_number(out, "profiles", (double)span->profiles);
    json_put_number(out, "total", (double)span->total);
}

static void put_rank(const struct merge *merge, const struct rank *rank, struct buffer *out)
{
    const struct profile *profile = &merge->pool.profile;
    json_put_text(out, "name", rank->name);
    json_put_number(out, "self", rank->self[SIDE_MAIN]);
    json_put_number(out, "total", rank->total[SIDE_MAIN]);
    if (merge_is_diff(merge)) {
        json_put_number(out, "base_self", rank->self[SIDE_BASE]);
        json_put_number(out, "base_total", rank->total[SIDE_BASE]);
    }
    if (!rank->hottest)
        return;
    json_put_text(out, "file", profile_text(profile, rank->hottest->file));
    json_put_number(out, "line", rank->hottest->line);
    json_put_text(out, "module", profile_text(profile, rank->hottest->module));
    json_put_text(out, "kind", frame_kind_names[rank->hottest->kind]);
}

static void put_rows(const struct merge *merge, ranking *ranks, size_t most, struct buffer *out)
{
    buffer_printf(out, ", \"rows\": [");
    for (size_t i = 0; i < MIN(ranks->count, most ?: SIZE_MAX); i++) {
        json_begin_item(out, "{");
        put_rank(merge, &ranks->items[i], out);
        buffer_printf(out, "}");
    }
    buffer_printf(out, "]");
    ARRAY_FREE(*ranks);
}

static void put_relation(struct merge *merge, const struct sites *sites,
                         const struct top_options *options, enum relation relation,
                         struct buffer *out)
{
    static const char *const names[] = {"callers", "callees", "lines"};
    ranking functions = {0};
    top_find_functions(merge, sites, options, relation, &functions);
    buffer_printf(out, ", \"%s\": [", names[relation]);
    ARRAY_EACH (function, functions) {
        ranking ranks = {0};
        rank_around(merge, sites, function->hottest->name, relation, &ranks);
        json_begin_item(out, "{");
        put_rank(merge, function, out);
        put_rows(merge, &ranks, relation == RELATION_LINES ? 0 : options->most_rows, out);
        buffer_printf(out, "}");
    }
    buffer_printf(out, "]");
    ARRAY_FREE(functions);
}

void format_json(struct merge *merge, const struct top_options *options, struct buffer *out)
{
    buffer_printf(out, "{\"format\": 1");
    json_put_text(out, "type", shown_type(merge));
    json_put_text(out, "unit", shown_unit(merge));
    put_span(&merge->sides[SIDE_MAIN], out);
    json_put_number(out, "samples", (double)merge->sample_count);
    buffer_printf(out, ", \"hosts\": [");
    ARRAY_EACH (host, merge->hosts.strings) {
        json_begin_item(out, "");
        json_put_string(out, *host);
    }
    buffer_printf(out, "]");
    if (merge_is_diff(merge)) {
        buffer_printf(out, ", \"base\": {");
        put_span(&merge->sides[SIDE_BASE], out);
        json_put_number(out, "scale", merge_base_scale(merge));
        buffer_printf(out, "}");
    }
    struct sites sites;
    sites_build(&sites, &merge->pool.profile, &merge->sightings);
    ranking ranks = {0};
    rank_merge(merge, &sites, options->view, options->sorts_by_total, &ranks);
    put_rows(merge, &ranks, options->most_rows, out);
    for (enum relation relation = 0; relation < RELATION_COUNT; relation++)
        if (options->functions[relation])
            put_relation(merge, &sites, options, relation, out);
    buffer_printf(out, "}\n");
    sites_free(&sites);
}
