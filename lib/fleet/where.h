/* A filter as conditions in ClickHouse's SQL. Each function appends one or more, after an AND. */
#pragma once

#include "fleet/fleet.h"

typedef VEC(uint64_t) hash_list;

/* For the table `recordings`. */
void where_recordings(struct buffer *sql, const struct fleet *fleet, const char *name);
/* For tables with a recording's rows: it is one of those, and measured that event. */
void where_origin(struct buffer *sql, const struct fleet *fleet, const char *name,
                  const char *event);
/* For any table but `recordings`. */
void where_day(struct buffer *sql, const char *comparison, int64_t time_ns);
void where_days(struct buffer *sql, int64_t since_ns, int64_t until_ns);
void where_time(struct buffer *sql, int64_t since_ns, int64_t until_ns);
void where_cgroup(struct buffer *sql, const cgroup_filter *filter);
/* Long lists of ids go into `wanted`, the numbers of the table of that name. */
void where_tasks(struct buffer *sql, const struct selection *selection, hash_list *wanted);
