/*
 * The names of one process's application code, by the fingerprints that its frames have. Each is
 * read once, with its whole line table, as soon as it is first seen. So it outlives the code, and
 * the process.
 */
#pragma once

#include "inspect/memory_inspectors.h"
#include "pipeline/app_functions.h"

struct app_names;

struct app_names *app_names_new(struct app_functions *functions,
                                const struct interpreter_place *place);
/* Takes NULL. A question that is under way keeps it until the answer. */
void app_names_free(struct app_names *names);

enum app_lookup {
    APP_NAME_FOUND,
    APP_NAME_AWAITED, /* `at` is then the mark for code that cannot be read */
    APP_NAME_MISSING, /* and here the mark that says why */
};
/* `time` is the sample's. What is not known yet will be part of the next question. */
enum app_lookup app_names_find(struct app_names *names, const struct app_frame *frame, int64_t time,
                               struct code_address *at);

/* Whether some names are wanted, and none are being read. */
bool app_names_has_question(const struct app_names *names);
/* Takes over `fd`, which is from procfs_open_memory. If that is a failure, those names are missing.
 */
void app_names_ask(struct app_names *names, struct memory_inspectors *inspectors, int fd,
                   struct proc_owner owner);
/* Checks a reply to INSPECT_APP_CODE, and keeps what is sound of it. */
void app_names_take(struct app_names *names, const struct app_frame *frames, size_t count,
                    struct cursor reply);
/* Whether any are wanted or being read. */
bool app_names_is_busy(const struct app_names *names);
