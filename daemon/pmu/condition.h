/* What makes a recording raise its rate: a share of time that the kernel adds up, such as cpu>80%.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

struct condition {
    char text[128];       /* as it was typed, cleaned */
    char cgroup[128];     /* empty for the whole machine */
    const char *pressure; /* the resource, or NULL for the use of CPUs */
    double percent;

    char *path; /* of the file to read; NULL until it has been found */
    int64_t next_search;
    uint64_t used, whole; /* at the latest reading; the second is 0 if there was none */
};

int condition_parse(struct condition *condition, const char *text, struct error *error);
/* Sets the percentage since the call before, or -1 if there is none to compare with. */
int condition_read(struct condition *condition, double *percent, struct error *error);
void condition_release(struct condition *condition);
