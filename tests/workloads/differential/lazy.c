/* Under LD_BIND_NOT, each call goes through the PLT and the loader's resolver. */
#include <unistd.h>

#include "rounds.h"

KEEP void one_round(long number)
{
    sink = getpid() + number;
}
