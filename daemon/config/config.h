/* The daemon's settings. systemd/pmcd.conf explains each. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/types.h>

#include "base/error.h"

#define CONFIG_DEFAULT_PATH "/etc/pmcd/pmcd.conf"
#define CONFIG_NO_GROUP ((gid_t)-1)

/* Whose command lines are stored. */
enum arguments { ARGUMENTS_OF_COMMANDS, ARGUMENTS_ALL, ARGUMENTS_NONE };

/* A size, or a share of the filesystem. */
struct headroom {
    uint64_t bytes;
    double percent;
};

/* Nothing expires when zeroed. */
struct retention_limits {
    int64_t max_age_ns;
    uint64_t max_bytes;
    struct headroom min_free;
    int64_t history_age_ns;
};

struct config {
    char socket[PATH_MAX], database[PATH_MAX], group[LOGIN_NAME_MAX];
    gid_t gid; /* of `group`, or CONFIG_NO_GROUP */
    enum arguments arguments;
    struct retention_limits retention;
    bool runtime_frames;
    bool allow_users;
    uint64_t user_recordings, user_frequency, user_threads, user_bytes;
    int64_t query_ns; /* these two and `user_bytes` are 0 for no limit */
    uint64_t query_bytes;
};

struct config config_defaults(void);
/* Changes `config` only if all of the text is good. `name` is for messages. */
int config_parse(const char *name, const char *text, size_t size, struct config *config,
                 struct error *error);
/* The defaults, overlaid with the file. With a NULL path, the usual file if there is one. */
int config_load(const char *path, struct config *config, struct error *error);
/* In a form that config_parse reads back. */
void config_print(const struct config *config, FILE *stream);
