/* faults PAGES [wait]: touches so many fresh pages, from one function. */
#include <unistd.h>

#include "touch.h"

int main(int argc, char **argv)
{
    if (argc > 2) {
        announce(getpid());
        await_test();
    }
    touch_pages(number_argument(argc, argv, 1, 1000));
    announce(0);
    return 0;
}
