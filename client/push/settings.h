/* pmcd-push's command line. */
#pragma once

#include "base/mem.h"
#include "fleet/address.h"

struct settings {
    struct address_flags server;
    const char *db_path, *cluster;
    char *host;
    VEC(char *) labels; /* ends with NULL */
    int64_t interval_ns;
    uint64_t batch_rows;
    bool once, resends, init, prints_schema;
};

/* Any failure is wrong usage. Release them in any case. */
int settings_parse(struct settings *settings, int argc, char **argv, struct error *error);
void settings_release(struct settings *settings);
