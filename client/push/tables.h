/* The tables in ClickHouse. docs/fleet.md explains them. */
#pragma once

#include "fleet/clickhouse.h"

/* In the order of writing: nothing is sent before what it refers to. */
enum table { FRAMES, STACKS, SAMPLES, COUNTS, LOSSES, GAPS, RECORDINGS, TABLES };

/* Creates those that are missing, and adds what older ones lack. `cluster` is NULL for a single
 * server. */
int tables_create(struct clickhouse *server, const char *cluster, struct error *error);
void tables_print(const char *database, const char *cluster);
const char *tables_name(enum table table);
/* Returns 1 if the server's tables lack the columns that were added after release 1, or 0. */
int tables_are_old(struct clickhouse *server, struct error *error);
/* Steps over one row, in RowBinary. */
void tables_skip_row(enum table table, bool is_old, struct cursor *rows);
/* Inserts rows that have every column, in order. */
int tables_insert(struct clickhouse *server, enum table table, bool is_old,
                  const struct buffer *gzipped, struct error *error);
