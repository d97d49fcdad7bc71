/*
 * The processes of one recording that run an interpreter, or a runtime that compiles. It tells the
 * BPF program of each as soon as its file is mapped, has the frames that then come named, and says
 * why if none can come.
 */
#pragma once

#include "bpf/program.h"
#include "model/sample.h"
#include "pipeline/shared.h"
#include "store/losses.h"
#include "track/context.h"

/* For what comes up while a recording runs. */
struct notifier {
    void (*tell)(void *context, const char *text);
    void *context;
};

struct interpreters_setting {
    struct collector_shared *shared;
    struct track_context *tracking;
    struct capture_program *program;      /* or NULL */
    const char *hindrance;                /* why no frames can be had at all, or NULL */
    const char *hindrance_of_interpreted; /* likewise for those that are not compiled */
    const char *only;                     /* see struct pipeline */
    struct notifier notifier;
};

/* It does nothing while it is zeroed. */
struct interpreters {
    struct interpreters_setting setting;
    uint64_t client;              /* see struct inspection */
    VEC(struct image *) wanting;  /* names */
    struct map told;              /* (a module's serial, a constant) for each notice */
    struct unwind_helper *helper; /* for the sample at hand, or NULL */
    int64_t hurries_until;
};

void interpreters_open(struct interpreters *interpreters, struct interpreters_setting setting);
/* The table may still be freed afterwards. */
void interpreters_release(struct interpreters *interpreters);

/* For each try at a sample, in this order. The first two are false while something is yet to be
 * read. */
bool interpreters_name(struct interpreters *interpreters, struct image *image,
                       const struct sample *sample);
bool interpreters_note_trace(struct interpreters *interpreters, struct image *image,
                             const struct trace *trace, bool is_first_try);
/* Only on the last try. It also counts what is missing, and learns how much stack to copy. */
void interpreters_add_frames(struct interpreters *interpreters, struct image *image,
                             const struct sample *sample, struct trace *trace,
                             struct losses *losses, int64_t time_ns);

/* After each pass: has the names read that are wanted. */
void interpreters_ask(struct interpreters *interpreters);
/* When a pass should follow one at this time, so that code is read while it is there; or 0. */
int64_t interpreters_next_pass(const struct interpreters *interpreters, int64_t time);
/* A file has been found to be an interpreter. */
void interpreters_look_again(struct interpreters *interpreters);

/* For a thread that is read before any sample of its process: asks what the program is. */
void interpreters_look_at_program(struct interpreters *interpreters, const struct image *image);
/* Whether no such question is open. */
bool interpreters_are_known(const struct interpreters *interpreters);
/* Its number is 0 if the process has none whose frames are wanted. */
struct interpreter_place interpreters_place(const struct image *image);
