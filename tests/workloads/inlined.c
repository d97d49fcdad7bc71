/* Spins two inlined calls deep in a static function. Tests find the lines by their marks. */
#include "spin.h"

#define INLINED static inline __attribute__((always_inline))

void other_object(long ms) __attribute__((weak));

INLINED void innermost(long ms){
    SPIN(ms) /* mark: innermost */
}

INLINED void middle(long ms)
{
    innermost(ms); /* mark: middle */
}

SEPARATE static void outer(long ms)
{
    middle(ms); /* mark: outer */
}

int main(int argc, char **argv)
{
    outer(number_argument(argc, argv, 1, 100)); /* mark: main */
#ifdef ANOTHER_BUILD
    puts("another build");
#endif
    if (other_object)
        other_object(100);
    return 0;
}
