/* The shapes of frame that compilers emit. */
#include <alloca.h>
#include <stdarg.h>

#include "rounds.h"

static volatile long three = 3;

KEEP void touch(volatile char *bytes)
{
    bytes[0] = (char)sink;
}

KEEP long leaf(long value)
{
    return value + sink;
}

KEEP long with_alloca(long size)
{
    char *bytes = alloca(size * 16);
    touch(bytes);
    return leaf(bytes[0]);
}

KEEP long with_array(long size)
{
    char bytes[size * 24];
    touch(bytes);
    return with_alloca(size) + bytes[0];
}

KEEP long over_aligned(void)
{
    _Alignas(128) char bytes[128];
    touch(bytes);
    return bytes[0];
}

/* With both, gcc reaches the arguments through a saved pointer, and the CFA is an expression. */
KEEP long realigned(long size, long b, long c, long d, long e, long f, long g, long h)
{
    _Alignas(64) char fixed[64];
    char varying[size * 8];
    touch(fixed);
    touch(varying);
    return with_array(size) + over_aligned() + b + c + d + e + f + g + h;
}

/* The early return comes before the prologue. */
KEEP long shrink_wrapped(long depth)
{
    if (depth <= 0)
        return 1;
    long a = leaf(depth), b = leaf(a), c = leaf(b);
    return (shrink_wrapped(depth - 1) ^ a) * b + c;
}

KEEP __attribute__((cold)) void complain(long value)
{
    sink = leaf(value) & 1;
}

KEEP long with_cold_part(long value)
{
    long kept = leaf(value);
    if (__builtin_expect(three == 3, 0)) {
        complain(kept);
        complain(value);
        kept += leaf(kept);
    }
    return leaf(kept) + value;
}

KEEP long variadic(int count, ...)
{
    va_list values;
    va_start(values, count);
    long sum = 0;
    while (count--)
        sum += leaf(va_arg(values, long));
    va_end(values);
    return sum;
}

KEEP long tail_call(long value)
{
    return with_cold_part(leaf(value));
}

KEEP void one_round(long number)
{
    long value = realigned(three, 2, 3, 4, 5, 6, 7, number);
    value += shrink_wrapped(three - 1);
    value += tail_call(number);
    sink = (value + variadic(2, number, value)) & 1;
}
