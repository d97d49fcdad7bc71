/* doctor --pmu: runs loops whose counts are known, and compares what the daemon measures. */
#pragma once

#include "pmcctl/source/answer.h"

struct check_sink {
    /* `result` is "ok", "warn" or "fail". */
    void (*note)(struct check_sink *sink, const char *check, const char *result, const char *detail,
                 const char *cure);
};

int pmu_checks_run(struct source *source, struct check_sink *sink, struct error *error);
