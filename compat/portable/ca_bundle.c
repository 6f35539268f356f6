/* The portable build's OpenSSL would look for certificates only where Debian keeps them. The linker
 * sends its question here instead (--wrap). SSL_CERT_FILE and a backend's own CA file still win. */
#include <unistd.h>

#include "compat/base.h"

const char *__wrap_X509_get_default_cert_file(void)
{
    static const char *const bundles[] = {
        "/etc/pki/tls/certs/ca-bundle.crt",                  /* RHEL 6 to 9 */
        "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", /* RHEL 7 and later */
        "/etc/ssl/ca-bundle.pem",                            /* SUSE */
        "/etc/ssl/certs/ca-certificates.crt",                /* Debian, Ubuntu */
    };
    size_t i = 0;
    while (i + 1 < COUNT_OF(bundles) && access(bundles[i], R_OK) != 0)
        i++;
    return bundles[i];
}
