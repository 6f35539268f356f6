#include "runtimes/site_cache.h"

const struct cached_site *site_cache_find(const struct site_cache *cache, uint64_t key, int64_t now)
{
    const struct cached_site *site = &cache->sites[key % CACHED_SITES];
    return site->key == key &&
                   (site->is_permanent || is_trusted_by_age(site->read_at, site->checked_at, now))
               ? site
               : NULL;
}

void site_cache_put(struct site_cache *cache, struct cached_site site, int64_t now)
{
    struct cached_site *slot = &cache->sites[site.key % CACHED_SITES];
    bool is_same = slot->key == site.key && frames_equal(slot->frame, site.frame) &&
                   memcmp(slot->data, site.data, sizeof site.data) == 0;
    site.read_at = is_same && !site.is_fleeting ? slot->read_at : now;
    site.checked_at = now;
    *slot = site;
}
