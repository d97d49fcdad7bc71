/* A command takes the options of the groups that it names. */
#pragma once

enum option_group {
    OPTIONS_TARGET = 1 << 0,
    OPTIONS_SAMPLING = 1 << 1,
    OPTIONS_FILTER = 1 << 2,
    OPTIONS_REPORT = 1 << 3,
    OPTIONS_EXPORT = 1 << 4,
    OPTIONS_CSV = 1 << 5,
    OPTIONS_COUNTING = 1 << 6,
    OPTIONS_ROWS = 1 << 7,
    OPTIONS_DIFF = 1 << 8,
    OPTIONS_OUTPUT = 1 << 9,
    OPTIONS_ANNOTATE = 1 << 10,
    OPTIONS_TOP = 1 << 11,
    OPTIONS_FLEET = 1 << 12,
    OPTIONS_CAPTURE = 1 << 13,
    OPTIONS_DOCTOR = 1 << 14,
    OPTIONS_TREE = 1 << 15,
    OPTIONS_LABEL = 1 << 16,
    OPTIONS_TASKS = 1 << 17, /* goes with OPTIONS_TARGET, and only chooses threads */
    OPTIONS_STACKS = 1 << 18,
    OPTIONS_CHANGES = 1 << 19,
    OPTIONS_NO_JSON = 1 << 20, /* its help leaves out --json */
    OPTIONS_GLOBAL = 1 << 30,  /* every command's */
};
