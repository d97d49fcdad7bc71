/* Calls the empty function of plugin.c over and over, so that its PLT stub is sampled. */
#include "modes.h"

void empty(void);

static SEPARATE void call_library(void)
{
    FOR_CPU_US(MS * 1000)
        for (int i = 0; i < 20000; i++)
            empty();
}

int main(void)
{
    call_library();
    return 0;
}
