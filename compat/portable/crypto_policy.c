/* The portable build's OpenSSL knows nothing of the crypto-policies of RHEL 8 and later. The linker
 * sends each new connection here (--wrap), to be given what the host's own OpenSSL would read. */
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <stdio.h>
#include <string.h>

#include "compat/base.h"

#define POLICY_PATH "/etc/crypto-policies/back-ends/opensslcnf.config"
#define MAX_LINE 4096

SSL *__real_SSL_new(SSL_CTX *context);

/* One name that only a later OpenSSL knows would void the whole list, and with it the limit. */
static void apply_known_names(SSL_CONF_CTX *settings, const char *command, char *list)
{
    char known[MAX_LINE] = "";
    size_t length = 0;
    for (char *name; (name = strsep(&list, ":/"));) {
        name += strspn(name, "*?");
        snprintf(known + length, sizeof known - length, ":%s", name);
        if (SSL_CONF_cmd(settings, command, known + 1) > 0)
            length = strlen(known);
        known[length] = '\0';
    }
    if (length)
        SSL_CONF_cmd(settings, command, known + 1);
}

static void apply_policy(SSL *connection, FILE *policy)
{
    SSL_CONF_CTX *settings = SSL_CONF_CTX_new();
    if (!settings)
        abort();
    SSL_CONF_CTX_set_flags(settings, SSL_CONF_FLAG_FILE | SSL_CONF_FLAG_CLIENT);
    SSL_CONF_CTX_set_ssl(settings, connection);
    char line[MAX_LINE];
    char key[64];
    char value[MAX_LINE];
    /* The sections at its end are not about TLS. */
    while (fgets(line, sizeof line, policy) && line[0] != '[') {
        if (sscanf(line, " %63[A-Za-z.] = %4095s", key, value) != 2)
            continue;
        if (strcmp(key, "Groups") == 0 || strcmp(key, "SignatureAlgorithms") == 0)
            apply_known_names(settings, key, value);
        else
            SSL_CONF_cmd(settings, strncmp(key, "TLS.", 4) == 0 ? key + 4 : key, value);
    }
    SSL_CONF_CTX_free(settings);
    ERR_clear_error();
}

SSL *__wrap_SSL_new(SSL_CTX *context)
{
    SSL *connection = __real_SSL_new(context);
    FILE *policy = connection ? fopen(POLICY_PATH, "re") : NULL;
    if (policy) {
        apply_policy(connection, policy);
        fclose(policy);
    }
    return connection;
}
