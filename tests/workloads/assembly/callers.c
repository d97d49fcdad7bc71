/* Runs each routine of routines.S from a function of its own. */
#include "../spin.h"

extern void (*const routines[])(long which);

SEPARATE void decoy(void)
{
    abort();
}

#define CALLER(index, name)                         \
    SEPARATE void call_##name(void)                 \
    {                                               \
        FOR_CPU_US(60000)                           \
            routines[index](0), routines[index](1); \
    }
#define EACH(DO)                \
    DO(0, relative_table)       \
    DO(1, absolute_table)       \
    DO(2, computed_jump)        \
    DO(3, aligned_by_register)  \
    DO(4, aligned_by_memory)    \
    DO(5, aligned_by_distance)  \
    DO(6, return_in_register)   \
    DO(7, growing_stack)        \
    DO(8, jumps_at_two_heights) \
    DO(9, threaded_code)        \
    DO(10, through_padding)
#define CALL(index, name) call_##name();

EACH(CALLER)

int main(void)
{
    EACH(CALL)
    return 0;
}
