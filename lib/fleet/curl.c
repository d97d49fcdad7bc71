#include "fleet/curl.h"

#include <dlfcn.h>

struct libcurl libcurl;

int libcurl_load(struct error *error)
{
    static void *library;
    library = library ?: dlopen("libcurl.so.4", RTLD_NOW | RTLD_LOCAL);
    int found = library != NULL;
#define X(name) found = found && (libcurl.name = dlsym(library, "curl_" #name));
    CURL_FUNCTIONS(X)
#undef X
    return found ? 0 : fail(error, ENOENT, "cannot load libcurl (%s); install libcurl4", dlerror());
}
