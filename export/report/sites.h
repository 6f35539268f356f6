/* A profile's frames as people read them: one site for each function and line, inlined or not. */
#pragma once

#include "export/frame_kind.h"
#include "export/report/sightings.h"

/* The texts are strings of the profile. */
struct code_site {
    uint32_t name; /* no two functions have the same; see qualifiers.h */
    uint32_t file, line;
    uint32_t module; /* the last part of the mapped file's path */
    uint32_t kind;   /* an enum frame_kind */
    uint32_t is_inlined;
};

typedef ARRAY(uint32_t) site_list;

struct sites {
    const struct profile *profile;
    ARRAY(struct code_site) all;
    site_list of_locations; /* each location's in turn, outermost first */
    uint32_t *starts;       /* in `of_locations`, for each location and then the end */
};

enum site_view {
    VIEW_FUNCTION,
    VIEW_LINE,
    VIEW_FILE,
    VIEW_MODULE,
    VIEW_GROUP, /* a label's value, which is no property of a site */
};

/* A location with no name is called after its file, as pprof calls it. */
void sites_build(struct sites *sites, struct profile *profile, const struct sightings *sightings);
void sites_free(struct sites *sites);
/* Replaces the list with the sample's sites, root first. */
void sites_of_stack(const struct sites *sites, const struct profile_sample *sample, site_list *out);
/* What each site is called in a view, as strings of the profile. The caller frees them. */
uint32_t *sites_name_all(const struct sites *sites, struct profile *profile, enum site_view view);
