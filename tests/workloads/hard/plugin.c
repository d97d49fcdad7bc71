/* A library whose code needs no relocation, so that it runs wherever its file is mapped. */
#include "../spin.h"

#ifndef LEAF
#define LEAF spin_a
#endif
#ifndef TURNS
#define TURNS 100000
#endif

/* Lies just before the static function, whose name it would lend to a careless look-up. */
SEPARATE void empty(void)
{
}

static SEPARATE void LEAF(void)
{
    for (volatile int turn = 0; turn < TURNS; turn = turn + 1) {
    }
}

SEPARATE void entry(void)
{
    LEAF();
}
