/*
 * The server's settings that would let it drop rows without a word, and which our requests
 * therefore pin. Servers refuse a setting that they do not know, and any setting from a read-only
 * user, so the server is asked first. That also shows that it is ClickHouse, and alive.
 */
#pragma once

#include "fleet/http.h"

enum pin_use { PIN_READING, PIN_WRITING, PIN_USES };

struct pins {
    struct buffer parameters;       /* for a URL, each after an & */
    struct buffer unsafe[PIN_USES]; /* what could not be pinned, as "name = value, ..." */
};

/* `url` has a query already. Release them in any case. */
int pins_negotiate(struct pins *pins, struct http *http, const struct address *address,
                   const char *url, struct error *error);
void pins_release(struct pins *pins);
