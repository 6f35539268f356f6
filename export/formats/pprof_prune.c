/* A function that matches drop_frames, and not keep_frames, goes with all that it calls. The first
 * frames of a stack stay even so, up to one that does not match (profile/prune.go in pprof). */
#include <regex.h>

#include "compat/text.h"
#include "export/formats/any_format.h"

#define MAX_PATTERN_SIZE (16 * KIB)

enum cut {
    CUT_NOTHING,
    CUT_CALLEES, /* an inlined call in it has been dropped */
    CUT_ALL,
};

/* The patterns are Go's. Counted repeats are refused, since regcomp writes each one out. */
static bool compile(const char *pattern, regex_t *regex)
{
    AUTO_BUFFER struct buffer posix = {0};
    buffer_printf(&posix, "^(");
    for (const char *at = pattern; *at; at++) {
        if (*at == '{' || (*at == '\\' && strchr("123456789", at[1])))
            return false;
        bool is_digit = text_after(at, "\\d");
        buffer_append(&posix, is_digit ? "[0-9]" : at, is_digit ? 5 : 1 + (*at == '\\'));
        at += *at == '\\' ? 1 : text_after(at, "(?:") ? 2 : 0;
    }
    buffer_printf(&posix, ")$");
    return posix.size < MAX_PATTERN_SIZE && !regcomp(regex, posix.data, REG_EXTENDED | REG_NOSUB);
}

/* Without a leading dot, and without parameters. */
static char *simplified(const char *name)
{
    char *plain = copy_string(name + (*name == '.'));
    for (char *at = plain; *at; at++) {
        const char *end = text_after(at, "(anonymous namespace)") ?: text_after(at, "operator()");
        if (end) {
            at += end - at - 1;
        } else if (*at == '(') {
            *at = '\0';
            break;
        }
    }
    return plain;
}

static bool *find_dropped(const struct profile *profile)
{
    regex_t drop, keep;
    if (!compile(profile_text(profile, profile->drop_frames), &drop))
        return NULL;
    bool *is_dropped = NULL;
    if (compile(profile_text(profile, profile->keep_frames), &keep)) {
        is_dropped = allocate(profile->functions.count, sizeof(bool));
        for (size_t i = 0; i < profile->functions.count; i++) {
            AUTO_FREE char *name =
                simplified(profile_text(profile, profile->functions.items[i].name));
            is_dropped[i] =
                *name && !regexec(&drop, name, 0, NULL, 0) && regexec(&keep, name, 0, NULL, 0);
        }
        regfree(&keep);
    }
    regfree(&drop);
    return is_dropped;
}

static enum cut cut_location(const struct profile *profile, const bool *is_dropped,
                             struct profile_location *location)
{
    for (uint32_t i = location->line_count; i--;) {
        if (!is_dropped[profile->lines.items[location->first_line + i].function])
            continue;
        if (i + 1 == location->line_count)
            return CUT_ALL;
        location->first_line += i + 1;
        location->line_count -= i + 1;
        return CUT_CALLEES;
    }
    return CUT_NOTHING;
}

static void cut_sample(const struct profile *profile, const enum cut *cuts,
                       struct profile_sample *sample)
{
    bool has_own_frame = false;
    for (uint32_t i = sample->frame_count; i--;) {
        enum cut cut = cuts[profile->frames.items[sample->first_frame + i]];
        if (cut != CUT_NOTHING && has_own_frame) {
            sample->first_frame += i + (cut == CUT_ALL);
            sample->frame_count -= i + (cut == CUT_ALL);
            return;
        }
        has_own_frame |= cut == CUT_NOTHING;
    }
}

bool profile_prune(struct profile *profile, struct error *error)
{
    if (!profile->drop_frames)
        return true;
    AUTO_FREE bool *is_dropped = find_dropped(profile);
    if (!is_dropped) {
        profile_free(profile);
        return FAIL(error,
                    "its drop_frames or keep_frames is a pattern that oldflame cannot match; "
                    "have go tool pprof -proto apply it");
    }
    AUTO_FREE enum cut *cuts = allocate(profile->locations.count, sizeof *cuts);
    for (size_t i = 0; i < profile->locations.count; i++)
        cuts[i] = cut_location(profile, is_dropped, &profile->locations.items[i]);
    ARRAY_EACH (sample, profile->samples)
        cut_sample(profile, cuts, sample);
    return true;
}
