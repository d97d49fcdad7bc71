/* libcurl, loaded on first use: it brings some thirty libraries, which would triple the time that
 * every pmcctl command takes to start. */
#pragma once

#include <curl/curl.h>

#include "base/error.h"

/* clang-format off */
#define CURL_FUNCTIONS(X) \
    X(easy_init) X(easy_setopt) X(easy_perform) X(easy_getinfo) X(easy_strerror) X(easy_cleanup) \
    X(slist_append) X(slist_free_all) \
    X(mime_init) X(mime_addpart) X(mime_name) X(mime_filename) X(mime_data) X(mime_free)
/* clang-format on */

extern struct libcurl {
#define X(name) __typeof__ (&curl_##name)(name);
    CURL_FUNCTIONS(X)
#undef X
} libcurl;

int libcurl_load(struct error *error);
