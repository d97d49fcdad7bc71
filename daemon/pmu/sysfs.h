/* The PMUs that the kernel describes in sysfs. `root` is that directory, or a test's stand-in. */
#pragma once

#include "pmu/pfm.h"

#define SYSFS_PMUS "/sys/bus/event_source/devices"

struct sysfs_pmu {
    char *name;
    uint32_t type;
    bool is_core;
    /* Empty if it serves all; else a core PMU's own, or where to open an uncore one. */
    id_list cpus;
};
typedef VEC(struct sysfs_pmu) sysfs_pmu_list;

void sysfs_read_pmus(const char *root, sysfs_pmu_list *pmus);
void sysfs_free_pmus(sysfs_pmu_list *pmus);
bool sysfs_has_core_pmu(const char *root);
bool sysfs_has_event(const char *root, const char *pmu, const char *name);

/* What one count of an event stands for, such as 6.1e-5 MiB. Zeroed if it is just a count. */
struct event_scale {
    double factor;
    char unit[32];
};

/* Encodes the two parts of "pmu/event=0x3c,umask=1/" or "msr/tsc/". */
int sysfs_encode(const char *root, const struct sysfs_pmu *pmu, const char *terms,
                 struct perf_event_attr *attr, struct event_scale *scale, struct error *error);
void sysfs_each_event(const char *root, event_visitor *visit, void *context);
