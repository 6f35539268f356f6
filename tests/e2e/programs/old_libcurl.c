/* Preloaded, makes libcurl treat headers as it did before 7.37: they go to a proxy too, and there
 * is no option against that. */
#include <curl/curl.h>
#include <dlfcn.h>
#include <stdarg.h>

#undef curl_easy_setopt

CURLcode curl_easy_setopt(CURL *curl, CURLoption option, ...)
{
    CURLcode (*real)(CURL *, CURLoption, ...) = dlsym(RTLD_NEXT, "curl_easy_setopt");
    va_list list;
    va_start(list, option);
    void *value = va_arg(list, void *);
    va_end(list);
    real(curl, CURLOPT_HEADEROPT, (long)CURLHEADER_UNIFIED);
    return option == CURLOPT_HEADEROPT ? CURLE_UNKNOWN_OPTION : real(curl, option, value);
}
