/* The user's command: forked as the caller, and held before exec until its events are attached. */
#pragma once

#include <signal.h>
#include <stdbool.h>

#include "pmcctl/print/runs.h"

enum { EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127 };

/* Nothing is launched when zeroed. */
struct launch {
    pid_t pid; /* 0 once it has been reaped */
    int gate;  /* -1 once it has been released */
    int exit_code;
    int64_t began;
    struct command_times times;
};

/* A new string with its path, or NULL. */
char *launch_find(const char *program);
/* Fails early if there is no such program, before anything is recorded or created. */
int launch_check(const char *program, struct error *error);
/* The command will run with `signal_mask`, and with `output` as its stdout. */
int launch_hold(struct launch *launch, char **argv, const sigset_t *signal_mask, int output,
                struct error *error);
/* Lets it go, and fails if exec does. */
int launch_release(struct launch *launch, const char *program, struct error *error);
/* Returns whether it has ended. `exit_code` is then as a shell would show it. */
bool launch_reap(struct launch *launch, bool wait);
/* Makes a command that is still held exit without running. */
void launch_abandon(struct launch *launch);
