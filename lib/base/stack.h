/* What all who make, store or read call stacks agree on. */
#pragma once

enum {
    STACK_MAX_FRAMES = 8192, /* user frames in a stack */
    STACK_MAX_INLINED = 64,  /* functions at one address */
};

/* Why a stack is not whole. The numbers are stored, so a new one goes at the end. */
enum cut {
    CUT_NONE,
    CUT_STACK_COPY,   /* deeper than the bytes that the kernel was asked to copy */
    CUT_DEPTH,        /* more frames than the limit */
    CUT_NO_RULES,     /* code with neither CFI nor a usable frame pointer */
    CUT_UNKNOWN_CODE, /* an address outside all known code */
    CUT_UNREADABLE,   /* the kernel could not copy the stack, or it goes on elsewhere */
    CUT_32_BIT,
    CUT_OVERLOAD,   /* the sample could not wait for its unwind rules */
    CUT_BLOCKED,    /* the wait began before the recording */
    CUT_BUDGET,     /* deep stacks had used up their CPU's share of copying */
    CUT_NO_ROOM,    /* the ring had room for only part of it */
    CUT_APP_FRAMES, /* the interpreter's own chain of frames could not be followed to its end */
    CUT_SKID,       /* a precise sample's interrupt came in another frame */
    CUT_KINDS,
};
