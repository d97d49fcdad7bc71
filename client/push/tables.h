/* The tables in ClickHouse. docs/fleet.md explains them. */
#pragma once

#include "fleet/clickhouse.h"

/* In the order of writing: nothing is sent before what it refers to. */
enum table { FRAMES, STACKS, SAMPLES, COUNTS, LOSSES, GAPS, RECORDINGS, TABLES };

/* `cluster` is NULL for a single server. */
int tables_create(struct clickhouse *server, const char *cluster, struct error *error);
void tables_print(const char *database, const char *cluster);
const char *tables_name(enum table table);
/* Steps over one row, in RowBinary. */
void tables_skip_row(enum table table, struct cursor *rows);
/* Inserts rows that have every column, in order. */
int tables_insert(struct clickhouse *server, enum table table, const struct buffer *gzipped,
                  struct error *error);
