/*
 * prefork PAGES: a server whose workers keep forking, as do their children. At a line of input the
 * forking stops, each process that is alive touches so many pages, and their number is printed.
 */
#include <signal.h>
#include <stdbool.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "touch.h"

enum { WORKERS = 3, NAP_US = 20000, NAPS_IN_A_LIFE = 10, FORK_EVERY_US = 6000 };

static struct {
    _Atomic long is_told, touched;
} * shared;
static long pages;

static bool is_new_child(void)
{
    if (fork() != 0)
        return false;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    return true;
}

static void end_with_children(void)
{
    if (shared->is_told) {
        touch_pages(pages);
        shared->touched++;
    }
    while (wait(NULL) > 0) {
    }
}

static void serve(void)
{
    usleep(NAP_US / 20);
    (void)is_new_child();
    for (int nap = 0; nap < NAPS_IN_A_LIFE && !shared->is_told; nap++)
        usleep(NAP_US);
}

static void work(void)
{
    while (!shared->is_told) {
        if (is_new_child()) {
            serve();
            return;
        }
        usleep(FORK_EVERY_US);
        while (waitpid(-1, NULL, WNOHANG) > 0) {
        }
    }
}

int main(int argc, char **argv)
{
    pages = number_argument(argc, argv, 1, 500);
    shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    for (int i = 0; i < WORKERS; i++) {
        if (is_new_child()) {
            work();
            end_with_children();
            _exit(0);
        }
    }
    usleep(5 * NAP_US);
    announce(getpid());
    await_test();
    shared->is_told = 1;
    end_with_children();
    announce(shared->touched);
    return 0;
}
