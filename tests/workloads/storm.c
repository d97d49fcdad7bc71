/* storm RATE SECONDS PROGRAM: runs a program at a steady rate, and prints each child's pid. */
#include <sys/wait.h>
#include <unistd.h>

#include "spin.h"

int main(int argc, char **argv)
{
    if (argc != 4)
        return 2;
    long rate = number_argument(argc, argv, 1, 0), seconds = number_argument(argc, argv, 2, 0);
    struct timespec due;
    clock_gettime(CLOCK_MONOTONIC, &due);
    for (long left = rate * seconds; left > 0; left--) {
        pid_t child = fork();
        if (child == 0) {
            execv(argv[3], argv + 3);
            _exit(127);
        }
        printf("%d\n", child);
        while (waitpid(-1, NULL, WNOHANG) > 0) {
        }
        due.tv_nsec += 1000000000 / rate;
        due.tv_sec += due.tv_nsec / 1000000000;
        due.tv_nsec %= 1000000000;
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, NULL);
    }
    while (wait(NULL) > 0) {
    }
    return 0;
}
