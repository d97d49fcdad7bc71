/*
 * What the daemon and an inspector say to each other, over a stream socket in host byte order.
 * Strings end in NUL. The daemon trusts nothing in a reply.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "bpf/abi.h"
#include "model/module.h"

#define INSPECT_ARGUMENT "--inspector"

enum {
    INSPECT_SOCKET = 3, /* the inspector's descriptor */
    INSPECT_MAX_OFFSETS = 2048,
    INSPECT_MAX_REPLY = 64 << 20,
    INSPECT_MAX_NAME = 4096,
    INSPECT_MAX_BUILD_ID = 128, /* hex digits */
};

enum inspect_verb {
    /*
     * Offsets are those of blocks. For each: u16 rows, then for each row u8 start, u16 size and a
     * `struct rule`.
     */
    INSPECT_RULES,
    /*
     * The string build ID, then for each offset: u64 offset of its function's start (or its own),
     * the string of its module if that is another (a kernel module, "[jit]"), and u8 functions,
     * innermost first. For each of those: string name, string source file, u32 line, u32 the
     * function's first line.
     */
    INSPECT_NAMES,
    /* Drops what is cached about the module. No reply. */
    INSPECT_FORGET,
    /* The descriptor is a file that may be the one asked for. The status is 1 if so, else 0. */
    INSPECT_OFFER,
    /* A struct runtime_description if the file is an interpreter, and else nothing. */
    INSPECT_RUNTIME,
    /*
     * The descriptor is a process's memory, and in place of offsets comes the start of a struct
     * inspect_app_code. A struct app_status from before the reading, and one from after. Then for
     * each frame but APP_EPOCHS: u8 enum app_code_result and, if it was named, what compiled_write
     * gives or else: string function, string file, u8 is hidden, u64 start, u64 end, u32 lines and
     * so many struct app_line.
     */
    INSPECT_APP_CODE,
    /*
     * The descriptor is a process's memory, and in place of offsets comes a struct inspect_thread.
     * The reply is one whole struct capture_piece and its bytes, as the BPF program would make it.
     */
    INSPECT_THREAD,
    /*
     * In place of offsets come two strings: a USDT probe's provider and name, or "" and a function.
     * A string, and then a struct probe_site for each place. If there is none, the string is the
     * nearest name, or empty, or INSPECT_INDIRECT.
     */
    INSPECT_PROBE,
};

#define INSPECT_INDIRECT "[indirect]"
enum { INSPECT_MAX_SITES = 64 };
/* Offsets in the file. While it is probed, the kernel raises the counter at a `semaphore`. */
struct probe_site {
    uint64_t code, semaphore;
};

struct inspect_thread {
    struct registers registers;
    uint64_t thread_pointer, start_stack;
    uint32_t is_leader, stack_bytes;
    struct interpreter_place place; /* its number is 0 if it has none */
};

enum { INSPECT_MAX_APP_FRAMES = 48 }; /* whose largest tables together fit a reply */
struct inspect_app_code {
    uint64_t process; /* never that of another */
    struct interpreter_place place;
    struct app_frame frames[INSPECT_MAX_APP_FRAMES];
};

/*
 * In place of an answer, a reply can have this status and ask for a file: u8 kind, string build ID,
 * string name or path. After any offers, the request is sent again.
 */
enum { INSPECT_NEED_DEBUG_FILE = 2 };
enum inspect_need {
    NEED_DEBUG_FILE,
    NEED_SUPPLEMENT,
    NEED_PACKAGE,    /* a .dwp file; no build ID and no name */
    NEED_SPLIT_UNIT, /* a .dwo file; no build ID, and then the string of the build directory
                      */
};

/* The status of an answer that a debug file, which was not found, could have improved. */
enum { INSPECT_PROVISIONAL = 3 };
/* That of one which has no names, since the jitdump is damaged. */
enum { INSPECT_DAMAGED = 4 };
/* In place of an answer about an ELF file that is not open, and did not come with the request. */
enum { INSPECT_NEED_FILE = 5 };

static inline bool inspect_is_build_id(const char *text)
{
    size_t digits = strspn(text, "0123456789abcdef");
    return !text[digits] && digits <= INSPECT_MAX_BUILD_ID;
}

/* Followed by `count` offsets, with the module's descriptor attached unless it was sent before. */
struct inspect_request {
    uint64_t serial;
    uint64_t certain, possible; /* of a view of generated code */
    uint16_t verb;
    uint16_t name_source; /* what kind of file the descriptor is */
    uint32_t count;
    uint64_t newest_serial; /* kallsyms, read now, serves for every module up to this one */
    uint64_t search_round;  /* a missing file is asked for once for each value of this */
};

/* Followed by `size` bytes. */
struct inspect_reply {
    uint32_t size;
    int32_t status; /* 0, one of those above, or a negative errno */
};
