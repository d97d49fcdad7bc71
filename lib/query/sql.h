#pragma once

#include "query/query.h"

/* Runs the caller's own SQL: one statement, which only reads. */
int sql_serve(const struct query *query, const char *sql);
