/* symbols COUNT: runs spin_00 and the next ones for 20 ms each. Tests rename them with objcopy. */
#include "spin.h"

#define TEN(each, tens)                                                                     \
    each(spin_##tens##0) each(spin_##tens##1) each(spin_##tens##2) each(spin_##tens##3)     \
        each(spin_##tens##4) each(spin_##tens##5) each(spin_##tens##6) each(spin_##tens##7) \
            each(spin_##tens##8) each(spin_##tens##9)
#define ALL(each) TEN(each, 0) TEN(each, 1) TEN(each, 2)
#define CALL(name)   \
    if (count-- > 0) \
        name(20);

ALL(SPINNER)

int main(int argc, char **argv)
{
    long count = number_argument(argc, argv, 1, 0);
    ALL(CALL)
    return 0;
}
