/* Calls the empty function of plugin.c over and over, so that its PLT stub is sampled. Some CPUs
 * are hardly ever interrupted in a lone `ret`, so an argument adds calls of a longer function. */
#include "modes.h"

void empty(void);
void entry(void);

static SEPARATE void call_library(int with_work)
{
    FOR_CPU_US(MS * 1000)
        for (int i = 0; i < 20000; i++)
            empty();
    if (with_work)
        FOR_CPU_US(MS * 1000)
            entry();
}

int main(int argc, char **argv)
{
    (void)argv;
    call_library(argc > 1);
    return 0;
}
