/* Both source files have a copy of these, of which the linker keeps one. */
#pragma once

#define INLINED inline __attribute__((always_inline))
#define APART __attribute__((noinline))

extern volatile long sink;

#define TEN(x) x x x x x x x x x x
/* More code than lies before the first real function, whichever linker lays it out. */
#define BULK TEN(TEN(__asm__ volatile(".rept 80; nop; .endr");))

template <typename T> INLINED T mix(T value)
{
    sink = value;
    return value * 3 + sink;
}

template <typename T> APART T in_both(T value)
{
    for (int i = 0; i < sink; i++)
        value += mix(value);
    return value;
}

APART inline void large_in_both()
{
    BULK
}

long second(long value);
