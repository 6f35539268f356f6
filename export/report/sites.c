#include "export/report/sites.h"

#include "compat/text.h"

static void add_site(struct sites *sites, struct index *index, struct code_site site)
{
    uint64_t hash = hash_bytes(&site, sizeof site);
    uint32_t position = (uint32_t)sites->all.count;
    INDEX_EACH_MATCH (match, index, hash)
        if (match.id < sites->all.count && !memcmp(&sites->all.items[match.id], &site, sizeof site))
            position = match.id;
    if (position == sites->all.count) {
        ARRAY_PUSH(sites->all, site);
        index_insert(index, hash, position);
    }
    ARRAY_PUSH(sites->of_locations, position);
}

static uint32_t name_after_module(struct profile *profile, uint32_t module)
{
    const char *text = profile_text(profile, module);
    AUTO_FREE char *name = *text == '[' ? copy_string(text) : format_string("[%s]", text);
    return profile_string(profile, module ? name : "<unknown>");
}

static void add_location(struct sites *sites, struct index *index, struct profile *profile,
                         uint32_t position)
{
    const struct profile_location *location = &profile->locations.items[position];
    struct code_site site = {.kind = frame_kind_of(profile, position)};
    if (location->mapping != PROFILE_NONE) {
        uint32_t path = profile->mappings.items[location->mapping].filename;
        site.module = profile_string(profile, site.kind == FRAME_KIND_KERNEL
                                                  ? "[kernel]"
                                                  : path_basename(profile_text(profile, path)));
    }
    for (uint32_t i = location->line_count; i--; site.is_inlined = true) {
        struct profile_line line = profile->lines.items[location->first_line + i];
        const struct profile_function *function = &profile->functions.items[line.function];
        site.name = function->name          ? function->name
                    : function->system_name ? function->system_name
                                            : name_after_module(profile, site.module);
        site.file = function->filename;
        site.line = line.line;
        /* Other profilers leave out the mappings of interpreted code. */
        if (site.kind == FRAME_KIND_NONE && site.file)
            site.kind = FRAME_KIND_NATIVE;
        add_site(sites, index, site);
    }
    if (!location->line_count) {
        site.name = name_after_module(profile, site.module);
        add_site(sites, index, site);
    }
}

void sites_build(struct sites *sites, struct profile *profile)
{
    *sites = (struct sites){.profile = profile,
                            .starts = allocate(profile->locations.count + 1, sizeof(uint32_t))};
    struct index index = {0};
    for (uint32_t i = 0; i < profile->locations.count; i++) {
        add_location(sites, &index, profile, i);
        sites->starts[i + 1] = (uint32_t)sites->of_locations.count;
    }
    index_free(&index);
}

void sites_free(struct sites *sites)
{
    ARRAY_FREE(sites->all);
    ARRAY_FREE(sites->of_locations);
    free(sites->starts);
}

void sites_of_stack(const struct sites *sites, const struct profile_sample *sample, site_list *out)
{
    out->count = 0;
    for (uint32_t i = sample->frame_count; i--;) {
        uint32_t location = sites->profile->frames.items[sample->first_frame + i];
        for (uint32_t at = sites->starts[location]; at < sites->starts[location + 1]; at++)
            ARRAY_PUSH(*out, sites->of_locations.items[at]);
    }
}

static uint32_t name_in_view(struct profile *profile, const struct code_site *site,
                             enum site_view view)
{
    if (view == VIEW_MODULE)
        return site->module ? site->module : site->name;
    if (view == VIEW_FILE)
        return site->file     ? site->file
               : site->module ? name_after_module(profile, site->module)
                              : site->name;
    if (view != VIEW_LINE || !site->file)
        return site->name;
    AUTO_FREE char *both = format_string("%s %s:%u", profile_text(profile, site->name),
                                         profile_text(profile, site->file), site->line);
    return profile_string(profile, both);
}

uint32_t *sites_name_all(const struct sites *sites, struct profile *profile, enum site_view view)
{
    uint32_t *names = allocate(sites->all.count, sizeof *names);
    for (size_t i = 0; i < sites->all.count; i++)
        names[i] = name_in_view(profile, &sites->all.items[i], view);
    return names;
}
