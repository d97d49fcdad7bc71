/* Each program repeats one short round for ever, so that a stop can fall on any instruction. */
#pragma once

#include <stdio.h>

#ifdef __clang__
#define KEEP __attribute__((noinline))
#else
#define KEEP __attribute__((noipa))
#endif

static volatile long sink;

void one_round(long number);

KEEP __attribute__((noreturn)) static void repeat(void)
{
    puts("ready");
    fflush(stdout);
    for (long number = 0;; number++)
        one_round(number);
}

/* This and main end in their calls, so their return addresses lie beyond them. */
KEEP __attribute__((noreturn)) static void begin(void)
{
    one_round(0);
    repeat();
}

int main(void)
{
    begin();
}
