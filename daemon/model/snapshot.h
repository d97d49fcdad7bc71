/*
 * The code of an address space as it was at a fork. It never changes, so all the children that were
 * forked meanwhile share it, and so does the writer, by reference count.
 */
#pragma once

#include "base/mem.h"
#include "model/module.h"

struct mapping {
    uint64_t start, end, offset;
    int64_t since, until;  /* monotonic */
    struct module *module; /* a reference */
    bool is_published, is_inherited;
};

/* Generated code has no file, and its `offset` is its address. */
static inline uint64_t mapping_file_offset(const struct mapping *mapping)
{
    return mapping->module->kind == MODULE_GENERATED ? 0 : mapping->offset;
}

struct snapshot {
    uint64_t serial;
    uint64_t
        family; /* the same for the snapshots of one program and its forks, which differ little */
    atomic_int references;
    bool has_generated_code;
    size_t len;
    struct mapping at[]; /* by address */
};

/* A `family` of 0 begins a new one. */
struct snapshot *snapshot_new(const struct mapping *mappings, size_t count, uint64_t family);
struct snapshot *snapshot_ref(struct snapshot *snapshot);
/* Takes NULL. */
void snapshot_unref(struct snapshot *snapshot);
