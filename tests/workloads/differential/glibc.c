/* Callbacks and assembly. Build it with -fno-builtin, so that the calls are made. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "rounds.h"

static char from[1024], to[1024];

static int compare(const void *a, const void *b)
{
    return strcmp(a, b);
}

KEEP void one_round(long number)
{
    char words[][4] = {"cc", "a", "bbb"};
    qsort(words, 3, sizeof(*words), compare);
    memset(from, 'x', sizeof(from) - 1);
    memcpy(to, from, strlen(from) + 1);

    double x = (double)(number % 7) + 1.5;
    sink = (long)(sin(x) + pow(x, 0.3) + (double)expl(x));
    /* This multiplies long numbers, in assembly. */
    sink = strtod("1.25e40", NULL) > x;
}
