/* The PMUs that the kernel describes in sysfs. `root` is that directory, or a test's stand-in. */
#pragma once

#include "pmu/pfm.h"

#define SYSFS_PMUS "/sys/bus/event_source/devices"

struct sysfs_pmu {
    uint32_t type;
    bool is_core;
    id_list
        cpus; /* empty if it serves all; else a core PMU's own, or where to open an uncore one */
};
typedef VEC(struct sysfs_pmu) sysfs_pmu_list;

void sysfs_read_pmus(const char *root, sysfs_pmu_list *pmus);
void sysfs_free_pmus(sysfs_pmu_list *pmus);
/* Encodes the two parts of "pmu/event=0x3c,umask=1/" or "msr/tsc/". */
int sysfs_encode(const char *root, const char *pmu, const char *terms, struct perf_event_attr *attr,
                 struct error *error);
void sysfs_each_event(const char *root, event_visitor *visit, void *context);
