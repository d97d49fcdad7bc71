/* A filter goes in and a profile comes out. Every report and export is a view of one. */
#pragma once

#include "base/stack.h"
#include "format/language.h"
#include "format/schema.h"
#include "query/selection.h"

/* What a view tells apart. All else is added up, which saves time and memory. */
enum profile_detail {
    PROFILE_STACKS = 1 << 0,
    PROFILE_LINES = 1 << 1,
    PROFILE_ADDRESSES = 1 << 2,
    PROFILE_TASKS = 1 << 3,
    PROFILE_CPUS = 1 << 4,
    PROFILE_ONLY_LEAVES = 1 << 5, /* with PROFILE_STACKS */
    /* With PROFILE_TASKS: no more is needed of them. A fleet has too many to keep apart. */
    PROFILE_ONLY_COMMS = 1 << 6,
    PROFILE_ONLY_CGROUPS = 1 << 7,
    PROFILE_ONLY_HOSTS = 1 << 8,
    PROFILE_ONLY_IDENTITIES = 1 << 9,
    PROFILE_ONLY_SOME =
        PROFILE_ONLY_COMMS | PROFILE_ONLY_CGROUPS | PROFILE_ONLY_HOSTS | PROFILE_ONLY_IDENTITIES,
    PROFILE_NEEDS_FLEET = 1 << 10,
    /* Where only sums are left, it does without lines, addresses and pids. */
    PROFILE_ANY_SPAN = 1 << 11,
    /* A large profile may have several entries that could be one, which saves finding them. */
    PROFILE_MAY_REPEAT = 1 << 12,
};

/* Here and below, texts are numbers in the selection's `texts`, and 0 where there is none. */
struct binary {
    uint32_t name, path, build_id;
    int64_t size, mtime_ns;
    bool is_file, is_kernel;
    bool is_source;    /* the source file of application frames */
    bool is_anonymous; /* code that a process generated */
    uint8_t language;  /* that of a source file, or the one that a file interprets */
};

struct location {
    uint32_t function, module;
    uint32_t source, line; /* with PROFILE_LINES */
    /* With PROFILE_ADDRESSES: an index of `binaries`, and what the `frames` view calls address. */
    uint32_t binary;
    bool in_kernel, is_inlined;
    uint8_t language; /* of an application frame, whose `module` is its source file */
    bool is_runtime;  /* native or generated code of a runtime, or generated code without a name */
    uint32_t start_line; /* of the function, with PROFILE_LINES */
    uint64_t address;
};

/* Stacks form a tree. Node 0 is above the outermost frames, and a parent comes before its child. */
struct node {
    uint32_t parent, location;
    uint32_t first_child, next_sibling; /* or 0 */
    uint32_t first_location;            /* that of the first child, which is far away in memory */
    uint32_t first_entry;               /* an index + 1; for profile_add alone */
};

struct entry {
    int64_t time_ns; /* where its step begins, if there are steps */
    uint64_t samples, weight;
    uint32_t node; /* of the leaf */
    uint32_t task; /* an index in the selection */
    uint16_t cpu;
    uint8_t cut;
    uint32_t first_node; /* if a view has moved it up from its marks, where it was; else 0 */
};

/* The caller may set the first three fields, and zeroes the rest. */
struct profile {
    int64_t step_ns; /* to keep spans of this length apart, in order; 1 for every sample */
    int usual_steps; /* if set, that step is checked or chosen as by selection_step */
    ProtobufCBinaryData focus; /* a function, as it was typed, that the view is about */

    bool is_unordered;      /* set by whatever fills it, if entries come in any order of time */
    struct query own_query; /* for a base that is in another file */
    struct selection selection;
    unsigned detail;
    VEC(struct binary) binaries;
    VEC(struct location) locations;
    VEC(struct node) nodes;
    VEC(struct entry) entries;
    Pmcd__Summary summary;
    double squared_weights; /* the sum over all samples, for judging noise */
    /* What the summary points to. */
    char *languages[LANGUAGES];
    uint64_t cut_weights[CUT_KINDS];
    VEC(Pmcd__Loss *) other_losses;
    VEC(Pmcd__Burst *) bursts;

    struct intern binary_numbers, task_facts;
    VEC(uint32_t) tasks_by_facts;
    struct map location_numbers, children, entry_numbers, tasks_by_comm;
    size_t step_start; /* the first entry of the latest step */
};

#define AUTO_PROFILE CLEANUP(profile_release) struct profile

/* Leaves the selection's transaction open, for views that read more. */
int profile_load(struct profile *profile, const struct query *query, const Pmcd__Filter *filter,
                 unsigned detail);
/* Ends the transaction and sends the summary. */
int profile_send_summary(struct profile *profile);
/* Loads two, with the same choice of frames. Ends the transaction and sends the base's summary. */
int profile_load_pair(struct profile *profile, struct profile *base, const struct query *query,
                      const Pmcd__Filter *filter, const Pmcd__Filter *base_filter, unsigned detail);
void profile_release(struct profile *profile);

/* Depth first through the nodes that have samples in or below them, with the sums of those. */
void profile_walk(const struct profile *profile,
                  void (*enter)(void *context, uint32_t node, uint64_t weight, uint64_t samples),
                  void (*leave)(void *context, uint32_t node), void *context);

/* For whatever fills a profile. Each returns an index, and leaves out what `detail` does not want.
 */
void profile_begin(struct profile *profile, unsigned detail);
/* Once the selection has its time. */
int profile_choose_step(struct profile *profile);
uint32_t profile_add_binary(struct profile *profile, const struct binary *binary);
uint32_t profile_add_location(struct profile *profile, struct location location);
/* For one whose binary is known only by the name of its module. */
uint32_t profile_add_named(struct profile *profile, struct location location);
uint32_t profile_add_child(struct profile *profile, uint32_t parent, uint32_t location);
/* 0 if there is none. */
uint32_t profile_find_child(const struct profile *profile, uint32_t parent, uint32_t location);
/* The task that entries of this one are added to. */
uint32_t profile_task(struct profile *profile, uint32_t task);
/* For adding the entries anew: it is left with none, and the caller frees the old ones. */
struct entry *profile_take_entries(struct profile *profile);
/* A child that is no code, such as "[jit]". */
uint32_t profile_add_stand_in(struct profile *profile, uint32_t parent, const char *text);
/* For building the tree anew: it is left with only its root, and the caller frees the old nodes. */
struct node *profile_take_nodes(struct profile *profile);
/* With steps, entries come in the order of their times, unless `is_unordered`. Fails beyond the
 * caller's memory. */
int profile_add(struct profile *profile, struct entry entry);
/* Once for each reason, the commonest last. The reason and the unit are texts. */
void profile_add_loss(struct profile *profile, uint32_t reason, uint32_t unit, uint64_t count);

static inline const struct location *profile_location(const struct profile *profile, uint32_t node)
{
    return &profile->locations.at[profile->nodes.at[node].location];
}

/* The text that tells an application function from others of its name; 0 for native code. */
static inline uint32_t location_file(const struct location *location)
{
    return location->language ? location->module : 0;
}

static inline const char *profile_text(const struct profile *profile, uint32_t number)
{
    return selection_text(&profile->selection, number);
}

static inline const char *profile_text_or_null(const struct profile *profile, uint32_t number)
{
    return number ? profile_text(profile, number) : NULL;
}

/*
 * A new string: the function's name, with an application function's file in brackets after it. For
 * where a name is all that tells two functions apart.
 */
char *profile_full_name(const struct profile *profile, const struct location *location);

/* The binary that is the program with the most weight, with PROFILE_TASKS; or NULL. */
const struct binary *profile_main_program(const struct profile *profile);
