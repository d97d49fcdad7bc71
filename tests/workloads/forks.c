/* forks N: forks so many children one after another, and prints the microseconds that it took. */
#include <sys/wait.h>
#include <unistd.h>

#include "spin.h"

int main(int argc, char **argv)
{
    struct timespec start, end;
    clock_gettime(CLOCK_MONOTONIC, &start);
    for (long i = number_argument(argc, argv, 1, 2000); i > 0; i--) {
        if (fork() == 0)
            _exit(0);
        wait(NULL);
    }
    clock_gettime(CLOCK_MONOTONIC, &end);
    announce((end.tv_sec - start.tv_sec) * 1000000 + (end.tv_nsec - start.tv_nsec) / 1000);
    return 0;
}
