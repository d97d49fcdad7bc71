/* The events uprobe:PATH:FUNCTION and usdt:PATH:PROVIDER:NAME. */
#pragma once

#include "pmu/encode.h"

struct probe_name {
    char path[EVENT_LONGEST_NAME];
    char provider[EVENT_LONGEST_NAME]; /* empty for a function */
    char name[EVENT_LONGEST_NAME];
};

bool probe_name_is(const char *event);
int probe_name_parse(const char *event, struct probe_name *probe, struct error *error);
