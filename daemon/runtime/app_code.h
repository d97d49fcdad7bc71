/* What a runtime has read about one function of an application. */
#pragma once

#include "base/buffer.h"
#include "base/mem.h"
#include "model/interpreter.h"

enum { APP_LONGEST_NAME = 4096, APP_MAX_LINES = 1 << 17 };

enum app_code_result {
    APP_CODE_NAMED,
    APP_CODE_FREED,      /* something else is there by now */
    APP_CODE_UNREADABLE, /* the process has gone, or that is not what it should be */
    /* These are only for compiled code. */
    APP_CODE_FOREIGN,   /* the runtime has not made it */
    APP_CODE_UNCHANGED, /* its identity is the fingerprint that was asked with */
    APP_CODE_REPEATED,  /* it is earlier in the same reply */
};

/* What holds for a whole process. */
struct app_status {
    uint64_t epochs[EPOCHS];
    uint8_t is_readable;
    uint8_t has_perf_map; /* it has been told to write one, or to prepare for one */
    uint8_t is_unfit;     /* its structures are not what its file has led to expect */
};

/* From this position up to that of the next, the line is this one; 0 if there is none. */
struct app_line {
    uint32_t position, line;
};

/* Empty when zeroed. The names are untrusted bytes. */
struct app_code {
    struct buffer function;
    struct buffer file;         /* empty for a function that is built in */
    VEC(struct app_line) lines; /* in order; empty if the frames have their lines themselves */
    uint64_t start, end; /* of its bytecode, if frames point into that; else the runtime's own */
    bool is_hidden;      /* the runtime's own backtrace leaves it out */
};

/* Positions must not go back. False once the table is full: the rest then has no lines. */
bool app_code_add_line(struct app_code *code, uint32_t position, int64_t line);
void app_code_release(struct app_code *code);
