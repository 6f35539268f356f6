/* A backend's secrets, read while we may still read them. */
#pragma once

#include "export/backends/backend.h"

struct credentials {
    struct http_options options; /* points into the rest, and into the backend */
    ARRAY(char *) headers;
    struct buffer basic_auth;
    struct pem_copy {
        int fd;
        char path[32];
    } copies[3];
    size_t copy_count;
};

/* Free them even on failure. */
bool credentials_load(const struct backend *backend, struct credentials *out, struct error *error);
void credentials_free(struct credentials *credentials);
