/* Where a ClickHouse server is, and how to be let in. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

struct address_flags {
    const char *url, *credentials_path, *ca_path; /* the last two may be NULL */
    int64_t timeout_ns; /* for how long the server may be silent; 0 suits a long report */
};

struct address {
    char *url; /* without a query, and safe to show */
    char *database;
    char *user, *password; /* or NULL */
    struct buffer authorities;
    int64_t timeout_ns;
};

/* Reads the files now, so that the caller may give up its rights. Release it in any case. */
int address_read(struct address *address, const struct address_flags *flags, struct error *error);
void address_release(struct address *address);
/* Whether it can stand in SQL as the name of a database or a cluster. */
int address_check_name(const char *what, const char *name, struct error *error);
