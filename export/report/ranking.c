#include "export/report/ranking.h"

#include <math.h>

struct sums {
    int64_t self[SIDE_COUNT], total[SIDE_COUNT];
    const struct profile_sample *last_counted;
};

static void count_in(struct sums *sums, const struct merge *merge,
                     const struct profile_sample *sample, bool is_leaf)
{
    enum side side = merge_class(merge, sample).side;
    int64_t value = merge_value(merge, sample);
    sums->self[side] += is_leaf ? value : 0;
    sums->total[side] += sums->last_counted == sample ? 0 : value;
    sums->last_counted = sample;
}

static struct rank rank_of(const struct sums *sums, double base_scale)
{
    return (struct rank){
        .self = {(double)sums->self[SIDE_MAIN], (double)sums->self[SIDE_BASE] * base_scale},
        .total = {(double)sums->total[SIDE_MAIN], (double)sums->total[SIDE_BASE] * base_scale},
    };
}

static int compare_changes(const double *a, const double *b)
{
    return COMPARE(fabs(change_of(b)), fabs(change_of(a)));
}

static int self_first(const void *first, const void *second)
{
    const struct rank *a = first;
    const struct rank *b = second;
    int order = compare_changes(a->self, b->self);
    order = order ? order : compare_changes(a->total, b->total);
    return order || !a->name ? order : strcmp(a->name, b->name);
}

static int total_first(const void *first, const void *second)
{
    int order =
        compare_changes(((const struct rank *)first)->total, ((const struct rank *)second)->total);
    return order ? order : self_first(first, second);
}

/* For each name, the site that ranks first. */
static const struct code_site **find_hottest(const struct sites *sites, const uint32_t *names,
                                             size_t name_count, const struct sums *by_site,
                                             double base_scale)
{
    const struct code_site **hottest = allocate(name_count, sizeof *hottest);
    for (size_t i = 0; i < sites->all.count; i++) {
        const struct code_site **best = &hottest[names[i]];
        struct rank rank = rank_of(&by_site[i], base_scale);
        struct rank best_rank = rank_of(&by_site[*best ? *best - sites->all.items : 0], base_scale);
        if (!*best || self_first(&rank, &best_rank) < 0)
            *best = &sites->all.items[i];
    }
    return hottest;
}

void rank_merge(struct merge *merge, const struct sites *sites, enum site_view view, bool by_total,
                ranking *out)
{
    struct profile *profile = &merge->pool.profile;
    AUTO_FREE uint32_t *names = sites_name_all(sites, profile, view);
    size_t name_count = string_table_count(&profile->strings);
    AUTO_FREE struct sums *by_name = allocate(name_count, sizeof *by_name);
    AUTO_FREE struct sums *by_site = allocate(sites->all.count, sizeof *by_site);
    site_list stack = {0};
    ARRAY_EACH (sample, profile->samples) {
        if (view == VIEW_GROUP)
            count_in(&by_name[merge_class(merge, sample).group], merge, sample, true);
        else
            sites_of_stack(sites, sample, &stack);
        for (size_t i = 0; i < stack.count; i++) {
            count_in(&by_name[names[stack.items[i]]], merge, sample, i + 1 == stack.count);
            count_in(&by_site[stack.items[i]], merge, sample, i + 1 == stack.count);
        }
    }
    ARRAY_FREE(stack);

    double base_scale = merge_base_scale(merge);
    AUTO_FREE const struct code_site **hottest =
        find_hottest(sites, names, name_count, by_site, base_scale);
    for (uint32_t name = 0; name < name_count; name++) {
        struct rank rank = rank_of(&by_name[name], base_scale);
        rank.name = name ? profile_text(profile, name) : NO_GROUP;
        rank.hottest = view == VIEW_GROUP ? NULL : hottest[name];
        if (change_of(rank.self) != 0 || change_of(rank.total) != 0)
            ARRAY_PUSH(*out, rank);
    }
    ARRAY_SORT(*out, by_total ? total_first : self_first);
}

static int by_line(const void *first, const void *second)
{
    const struct code_site *a = ((const struct rank *)first)->hottest;
    const struct code_site *b = ((const struct rank *)second)->hottest;
    return a->file != b->file ? COMPARE(a->file, b->file) : COMPARE(a->line, b->line);
}

/* For each site, the first that counts as the same. */
static uint32_t *join_sites(const struct sites *sites, bool by_line)
{
    uint32_t *firsts = allocate(sites->all.count, sizeof *firsts);
    struct index index = {0};
    for (uint32_t i = 0; i < sites->all.count; i++) {
        const struct code_site *site = &sites->all.items[i];
        uint64_t hash = hash_pair(site->name, by_line ? hash_pair(site->file, site->line) : 0);
        firsts[i] = i;
        INDEX_EACH_MATCH (match, &index, hash) {
            const struct code_site *other = &sites->all.items[match.id];
            if (other->name == site->name &&
                (!by_line || (other->file == site->file && other->line == site->line)))
                firsts[i] = match.id;
        }
        if (firsts[i] == i)
            index_insert(&index, hash, i);
    }
    index_free(&index);
    return firsts;
}

void rank_around(const struct merge *merge, const struct sites *sites, uint32_t function,
                 enum relation relation, ranking *out)
{
    const struct profile *profile = &merge->pool.profile;
    AUTO_FREE uint32_t *firsts = join_sites(sites, relation == RELATION_LINES);
    AUTO_FREE struct sums *by_first = allocate(sites->all.count, sizeof *by_first);
    AUTO_FREE struct sums *by_site = allocate(sites->all.count, sizeof *by_site);
    site_list stack = {0};
    ARRAY_EACH (sample, profile->samples) {
        sites_of_stack(sites, sample, &stack);
        for (size_t i = 0; i < stack.count; i++) {
            size_t other = i + (relation == RELATION_CALLEES) - (relation == RELATION_CALLERS);
            if (sites->all.items[stack.items[i]].name != function || other >= stack.count)
                continue;
            bool ends_stack = MAX(i, other) + 1 == stack.count;
            count_in(&by_first[firsts[stack.items[other]]], merge, sample, ends_stack);
            count_in(&by_site[stack.items[other]], merge, sample, ends_stack);
        }
    }
    ARRAY_FREE(stack);
    double base_scale = merge_base_scale(merge);
    AUTO_FREE const struct code_site **hottest =
        find_hottest(sites, firsts, sites->all.count, by_site, base_scale);
    for (size_t i = 0; i < sites->all.count; i++) {
        struct rank rank = rank_of(&by_first[i], base_scale);
        rank.name = profile_text(profile, sites->all.items[i].name);
        rank.hottest = hottest[i];
        if (by_first[i].last_counted)
            ARRAY_PUSH(*out, rank);
    }
    ARRAY_SORT(*out, relation == RELATION_LINES ? by_line : total_first);
}

void ranking_keep_named(ranking *ranks, const char *text)
{
    bool is_name = false;
    ARRAY_EACH (rank, *ranks)
        is_name |= strcmp(rank->name, text) == 0;
    struct pattern pattern;
    pattern_set(&pattern, text);
    size_t kept = 0;
    ARRAY_EACH (rank, *ranks)
        if (is_name ? strcmp(rank->name, text) == 0 : pattern_matches(&pattern, rank->name))
            ranks->items[kept++] = *rank;
    ranks->count = kept;
    pattern_free(&pattern);
}
