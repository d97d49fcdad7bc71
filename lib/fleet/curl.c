#include "fleet/curl.h"

struct libcurl libcurl;

int libcurl_load(struct error *error)
{
    return LATE_LOAD(libcurl, CURL_FUNCTIONS, "libcurl.so.4", "libcurl4", error);
}
