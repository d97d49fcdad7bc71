#include "shared.h"

APART long twin_a(long value)
{
    return mix(value) + 11; /* mark: twin_a */
}

APART long twin_b(long value)
{
    return mix(value) + 11; /* mark: twin_b */
}

long second(long value)
{
    if (value > 100)
        large_in_both();
    return in_both(value) + in_both((int)value) + twin_a(value) * twin_b(sink);
}
