/* The command line of pmcd-web. */
#pragma once

#include "base/error.h"
#include "base/mem.h"

struct settings {
    const char *db_path, *listen, *token_path, *certificate_path, *key_path;
    VEC(const char *) origins;
    int64_t query_ns;
    uint64_t query_bytes, cache_bytes, most_connections, most_rows, workers;
    uint64_t listen_fd; /* or 0 */
    bool creates_token, allows_plain_http;
};

/* It exits after --help and --version. Any failure is wrong usage. */
int settings_parse(struct settings *settings, int argc, char **argv, struct error *error);
