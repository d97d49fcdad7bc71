/*
 * moves FILE MS [FILE MS]...: for each pair, joins the cgroup whose cgroup.procs that is, and spins
 * there. It first announces itself and waits for a line.
 */
#include <unistd.h>

#include "spin.h"

SPINNER(first_stay)
SPINNER(later_stay)

int main(int argc, char **argv)
{
    announce(getpid());
    await_test();
    for (int i = 1; i + 1 < argc; i += 2) {
        FILE *members = fopen(argv[i], "w");
        if (!members || fputs("0", members) < 0 || fclose(members))
            return 1;
        (i == 1 ? first_stay : later_stay)(number_argument(argc, argv, i + 1, 0));
    }
    announce(0);
    await_test();
    return 0;
}
