#include "export/report/sites.h"

#include "compat/text.h"
#include "export/report/qualifiers.h"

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

/* Pushes the variant of the location's binary, then of each of its functions, outermost first. */
static void list_variants(struct variants *variants, struct profile *profile, uint32_t position,
                          site_list *out)
{
    const struct profile_location *location = &profile->locations.items[position];
    const char *module = "";
    if (frame_kind_of(profile, position) == FRAME_KIND_KERNEL)
        module = "[kernel]";
    else if (location->mapping != PROFILE_NONE)
        module = path_basename(
            profile_text(profile, profile->mappings.items[location->mapping].filename));
    uint32_t variant = variants_add(variants, position, PROFILE_NONE, module, false);
    ARRAY_PUSH(*out, variant);
    for (uint32_t i = location->line_count; i--;) {
        uint32_t function = profile->lines.items[location->first_line + i].function;
        const struct profile_function *entry = &profile->functions.items[function];
        const char *name = profile_text(profile, entry->name ? entry->name : entry->system_name);
        variant = variants_add(variants, position, function, name, i + 1 < location->line_count);
        ARRAY_PUSH(*out, variant);
    }
}

/* 0 if the variant has no name. */
static uint32_t shown_name(const struct variants *variants, struct profile *profile,
                           uint32_t position)
{
    const struct variant *variant = &variants->all.items[position];
    const char *text = variant_text(variants, variant->leader->shown_name);
    return variant->name ? profile_string(profile, text) : 0;
}

static void add_location(struct sites *sites, struct index *index, struct profile *profile,
                         uint32_t position, const uint32_t *names)
{
    const struct profile_location *location = &profile->locations.items[position];
    struct code_site site = {.kind = frame_kind_of(profile, position), .module = *names++};
    for (uint32_t i = location->line_count; i--; site.is_inlined = true, names++) {
        struct profile_line line = profile->lines.items[location->first_line + i];
        site.name = *names ? *names : name_after_module(profile, site.module);
        site.file = profile->functions.items[line.function].filename;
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

/* The names of each location in turn, in the order of list_variants. */
static void list_names(struct profile *profile, const struct sightings *sightings, site_list *names)
{
    struct variants variants = {profile, sightings};
    for (uint32_t i = 0; i < profile->locations.count; i++)
        list_variants(&variants, profile, i, names);
    variants_join(&variants, qualify_names);
    ARRAY_EACH (name, *names)
        *name = shown_name(&variants, profile, *name);
    variants_free(&variants);
}

void sites_build(struct sites *sites, struct profile *profile, const struct sightings *sightings)
{
    *sites = (struct sites){.profile = profile,
                            .starts = allocate(profile->locations.count + 1, sizeof(uint32_t))};
    site_list names = {0};
    list_names(profile, sightings, &names);
    struct index index = {0};
    for (size_t i = 0, at = 0; i < profile->locations.count; i++) {
        assert(at < names.count);
        add_location(sites, &index, profile, (uint32_t)i, names.items + at);
        at += 1 + profile->locations.items[i].line_count;
        sites->starts[i + 1] = (uint32_t)sites->of_locations.count;
    }
    index_free(&index);
    ARRAY_FREE(names);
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
