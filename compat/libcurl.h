/* libcurl and the libraries behind it take megabytes in each of our processes. So libcurl.c has a
 * stand-in for each function of <curl/curl.h> that we call, and loads the library when one is
 * needed. A build that has -lcurl in LIBS links it as usual. */
#pragma once

/* For the parent of workers that will need it, so that they do not each load it. */
void libcurl_preload(void);
