/* libcurl, loaded on first use: it brings some thirty libraries, which would triple the time that
 * every pmcctl command takes to start. */
#pragma once

#define CURL_DISABLE_TYPECHECK /* its macros cannot follow a dot */
#include <curl/curl.h>

#include "base/late.h"

/* clang-format off */
#define CURL_FUNCTIONS(X) \
    X(curl_easy_init) X(curl_easy_setopt) X(curl_easy_perform) X(curl_easy_getinfo) \
    X(curl_easy_strerror) X(curl_easy_cleanup) \
    X(curl_slist_append) X(curl_slist_free_all) \
    X(curl_url) X(curl_url_set) X(curl_url_get) X(curl_url_cleanup) X(curl_free) \
    X(curl_mime_init) X(curl_mime_addpart) X(curl_mime_name) X(curl_mime_filename) \
    X(curl_mime_data) X(curl_mime_free)
/* clang-format on */

extern struct libcurl {
    CURL_FUNCTIONS(LATE_POINTER)
} libcurl;

int libcurl_load(struct error *error);
