/*
 * What the daemon and an inspector say to each other, over a stream socket in host byte order.
 * Strings end in NUL. The daemon trusts nothing in a reply.
 */
#pragma once

#include <stdint.h>

#define INSPECT_ARGUMENT "--inspector"

enum {
    INSPECT_SOCKET = 3, /* the inspector's descriptor */
    INSPECT_MAX_OFFSETS = 2048,
    INSPECT_MAX_REPLY = 64 << 20,
    INSPECT_MAX_NAME = 4096,
};

enum inspect_verb {
    /*
     * Offsets are those of blocks. For each: u16 rows, then for each row u8 start, u16 size and a
     * `struct rule`.
     */
    INSPECT_RULES,
    /*
     * The string build ID, then for each offset: u64 offset of its function's start (or its own),
     * the string of the kernel module that owns it, and u8 functions, innermost first. For each of
     * those: string name, string source file, u32 line.
     */
    INSPECT_NAMES,
    /* Drops what is cached about the module. No reply. */
    INSPECT_FORGET,
};

/* Followed by `count` offsets, with the module's descriptor attached. */
struct inspect_request {
    uint64_t serial;
    uint16_t verb;
    uint16_t module_kind;
    uint32_t count;
};

/* Followed by `size` bytes. */
struct inspect_reply {
    uint32_t size;
    int32_t status; /* 0 or a negative errno */
};
