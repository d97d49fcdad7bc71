/* The layout of the records that we ask the kernel for. */
#pragma once

#include "model/sample.h"
#include "model/task_event.h"
#include "pmu/ring.h"

/* Every event has these, in samples and at the end of its other records. */
#define RECORD_BASE_TYPE (PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_TID | PERF_SAMPLE_TIME)

struct record_origin {
    uint64_t id; /* of the event that we opened, also if a child inherited it */
    uint32_t pid, tid;
    int64_t time;
};

/* The id that tells which event a sample is from, and so which `sample_type` it has. */
uint64_t record_sample_id(const struct ring_record *record);
int64_t record_sample_time(const struct ring_record *record);
/*
 * It leaves the CPU and the channel to the caller, and the weight if the record has none. `raw` is
 * for a `sample_type` that has such a part.
 */
bool record_parse_sample(const struct ring_record *record, uint64_t sample_type, unsigned max_chain,
                         struct sample *sample, struct cursor *raw);
/* For any record but a sample. */
bool record_parse_origin(const struct ring_record *record, struct record_origin *origin);
/* Of any record; 0 if it is malformed. */
int64_t record_time(const struct ring_record *record);
/* False unless it is a well-formed fork, exit, comm or mmap record. */
bool record_parse_task(const struct ring_record *record, struct task_event *event);
/* For a PERF_RECORD_CGROUP, which tells of a new one. Returns its path, or NULL. */
const char *record_parse_cgroup(const struct ring_record *record, uint64_t *id);
/* A sample that only reads its event's group. */
#define RECORD_GROUP_FORMAT \
    (PERF_FORMAT_GROUP | PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING)
struct group_reading {
    struct record_origin origin;
    int64_t enabled_ns, running_ns;
    struct cursor values; /* 8 bytes each, in the order of opening */
};
bool record_parse_group(const struct ring_record *record, struct group_reading *reading);

/* What an inherited counter had counted when its task exited. */
struct exit_reading {
    struct record_origin origin;
    struct perf_reading reading;
};
bool record_parse_exit_reading(const struct ring_record *record, struct exit_reading *report);

/* How many records a PERF_RECORD_LOST stands for. */
uint64_t record_lost_count(const struct ring_record *record);
