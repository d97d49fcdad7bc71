/*
 * Gets rows into a table. A batch takes several inserts and moves the cursor only with the last, so
 * one that fails is tried again by itself, and in pieces if its size may be the cause.
 */
#pragma once

#include <libdeflate.h>

#include "push/tables.h"

/* The caller sets the first field, and zeroes the rest. */
struct inserter {
    struct clickhouse *server;
    bool has_old_tables; /* see tables_are_old; it changes only while no rows wait */
    struct libdeflate_compressor *compressor;
    struct size_limit {
        size_t bytes;       /* of rows before compression, or 0 */
        unsigned successes; /* since it last changed */
    } limits[TABLES];
};

struct insert {
    struct buffer rows, gzipped;
};

/* Fills `gzipped`, if there are rows. It is apart so that another thread can do it. */
void insert_compress(struct insert *insert, struct libdeflate_compressor *compressor);
void insert_release(struct insert *insert);

int inserter_send(struct inserter *inserter, enum table table, const struct insert *insert,
                  struct error *error);
void inserter_release(struct inserter *inserter);
