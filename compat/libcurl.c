#include "compat/libcurl.h"

#ifdef HAVE_CURL_EASY_INIT
void libcurl_preload(void)
{
}
#else

/* Or the search for a function could find its stand-in. */
#pragma GCC visibility push(hidden)
#include <curl/curl.h>
#pragma GCC visibility pop
#include <dlfcn.h>
#include <stdarg.h>

#include "compat/base.h"
#include "compat/log.h"

static void *library;

void libcurl_preload(void)
{
    if (!library)
        library = dlopen("libcurl.so.4", RTLD_LAZY | RTLD_GLOBAL);
}

static void *find(const char *name)
{
    libcurl_preload();
    void *function = library ? dlsym(RTLD_DEFAULT, name) : NULL;
    if (function)
        return function;
    log_warning("cannot reach servers: %s; install libcurl", dlerror());
    _exit(1);
}

#define REAL(name) ((__typeof__(&(name)))find(#name))

/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define STAND_IN(type, name, parameters, arguments)                                                \
    type name parameters                                                                           \
    {                                                                                              \
        return REAL(name) arguments;                                                               \
    }

/* The third argument is a long or a pointer, and both are passed alike. */
#define VARIADIC_STAND_IN(name, key_type)                                                          \
    CURLcode(name)(CURL * curl, key_type key, ...)                                                 \
    {                                                                                              \
        va_list rest;                                                                              \
        va_start(rest, key);                                                                       \
        void *value = va_arg(rest, void *);                                                        \
        va_end(rest);                                                                              \
        return REAL(name)(curl, key, value);                                                       \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

/* clang-format off */
STAND_IN(CURLcode, curl_global_init, (long flags), (flags))
STAND_IN(void, curl_global_cleanup, (void), ())
STAND_IN(CURL *, curl_easy_init, (void), ())
STAND_IN(CURLcode, curl_easy_perform, (CURL *curl), (curl))
STAND_IN(void, curl_easy_reset, (CURL *curl), (curl))
STAND_IN(void, curl_easy_cleanup, (CURL *curl), (curl))
STAND_IN(const char *, curl_easy_strerror, (CURLcode code), (code))
STAND_IN(char *, curl_easy_escape, (CURL *handle, const char *string, int length),
         (handle, string, length))
STAND_IN(void, curl_free, (void *p), (p))
STAND_IN(time_t, curl_getdate, (const char *p, const time_t *unused), (p, unused))
STAND_IN(struct curl_slist *, curl_slist_append, (struct curl_slist *list, const char *data),
         (list, data))
STAND_IN(void, curl_slist_free_all, (struct curl_slist *list), (list))
VARIADIC_STAND_IN(curl_easy_setopt, CURLoption)
VARIADIC_STAND_IN(curl_easy_getinfo, CURLINFO)
/* clang-format on */
#endif
