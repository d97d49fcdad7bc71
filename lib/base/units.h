/* Numbers, durations, times and lists as people type and read them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"
#include "base/id_list.h"

struct short_text {
    char text[48];
};

/* `what` names the value in the message, such as "--pid". */
int units_parse_number(const char *what, const char *text, uint64_t least, uint64_t most,
                       uint64_t *number, struct error *error);
/* 500ms, 30s, 1.5m, 1h30m, 7d; a bare number is seconds. */
int units_parse_duration(const char *what, const char *text, int64_t *ns, struct error *error);
/* 2G and 2 GiB are powers of 1024, 2GB of 1000; a bare number is bytes. */
int units_parse_size(const char *what, const char *text, uint64_t *bytes, struct error *error);
/* A duration before `now`, the latest HH:MM[:SS], ISO 8601, or @UNIX. Local time unless zoned. */
int units_parse_time(const char *what, const char *text, int64_t now, int64_t *ns,
                     struct error *error);
/* One end of a window. There is none when it is zeroed. */
struct time_bound {
    int64_t ns;
    bool is_offset;   /* from a recording's start */
    int64_t later_ns; /* if it is a time of day: the next such time, which is yet to come */
};
/* A time as seen from the present, or +DURATION. */
int units_parse_bound(const char *what, const char *text, struct time_bound *bound,
                      struct error *error);
/* At 03:13, a window from 03:12 until 03:15 is one that has not ended. */
void units_settle_window(const struct time_bound *since, struct time_bound *until);
/* Finds `text` among words with '|' between them, in any letter case, and returns its place. */
int units_choose(const char *what, const char *text, const char *words, struct error *error);
/* Adds "0,2-5" to a list, which stays sorted and without repeats. */
int units_parse_list(const char *what, const char *text, uint32_t most, id_list *list,
                     struct error *error);

struct short_text units_duration(int64_t ns);
struct short_text units_bytes(uint64_t bytes);
struct short_text units_count(int64_t count);  /* 1,234,567 */
struct short_text units_time(int64_t unix_ns); /* local, to the second */
