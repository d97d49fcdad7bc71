/* The events that are open in one place: on a CPU, or on a thread and all that it goes on to
 * create. */
#pragma once

#include "model/tally.h"
#include "pmu/ring_set.h"

/* Channels are indexes of the plan's events, or one of these. */
enum { CHANNEL_OF_TASKS = -1, CHANNEL_OF_SWITCHES = -2 };

struct context {
    int fd, cpu, channel;
    uint64_t id;
    struct perf_reading base; /* what is set aside */
    bool is_first;            /* of its event's contexts, which differ by CPU or by kind of core */
    struct ring exits;        /* with METHOD_COUNT_TASKS, where those who inherit it report */
};

struct site {
    uint32_t tid; /* 0 for a CPU */
    int cpu;      /* -1 for a thread */
    uint64_t cpu_generation;
    uint32_t channels; /* a bit for each that has a context */
    VEC(struct context) open;
    void *state; /* for whoever reads it; freed with the site */
};

_Static_assert(MAX_CHANNELS <= 32, "each channel needs a bit in `channels`");

struct site *site_new(uint32_t tid, int cpu);
void site_free(struct site *site);

/* Task records for one CPU, which flow at once or from the command's exec. */
int site_open_task_records(struct site *site, const struct plan *plan, const struct ring *ring,
                           struct error *error);
/*
 * The plan's events, on one CPU or on whichever the thread runs on. With an `exit_ring_size`, tasks
 * that inherit them report their counts; -ENOMEM means that those rings could not be had.
 */
int site_open_on_cpu(struct site *site, struct plan *plan, const struct cpu_rings *rings,
                     uint64_t exit_ring_size, struct error *error);
int site_open_on_thread(struct site *site, struct plan *plan, enum follow follow,
                        uint64_t exit_ring_size, struct error *error);
/* Leaves only the task records open. */
void site_close_events(struct site *site);
/* Sets aside what has been counted so far. */
void site_restart(struct site *site);
void site_enable(const struct site *site, bool on);

bool context_read(const struct context *context, struct perf_reading *reading);
/* Adds a context's reading to those of the site's other contexts of that event. */
void tally_merge(struct tally *tally, const struct perf_reading *reading);
/* Fills a tally for each of the plan's events, as the kernel counted it. */
void site_read(const struct site *site, const struct plan *plan,
               struct tally tallies[MAX_CHANNELS]);
/* Estimates what an event would have counted had it had a counter all the time. */
struct tally tally_scale(struct tally raw, const struct pmu_event *event);
