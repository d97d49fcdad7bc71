/*
 * leaks ROUNDS [PAUSE_US]: after a line, each function takes a known number of bytes in each round.
 * After a second line it frees what `hold_for_a_while` took, and it ends with a third.
 */
#include <malloc.h>
#include <unistd.h>

#include <new>
#include <thread>

#include "spin.h"

struct Session {
    Session *next;
    char bytes[1000 - sizeof(Session *)];
};
struct alignas(256) Aligned {
    char bytes[2048];
};

static void *volatile last;
static Session *held;

extern "C" {

SEPARATE void leak_session(void)
{
    last = new Session;
}

SEPARATE void hold_for_a_while(void)
{
    Session *session = static_cast<Session *>(calloc(4, 125));
    session->next = held;
    held = session;
}

SEPARATE void parse_request(void)
{
    last = malloc(100);
    last = realloc(last, 900);
    free(last);
}

SEPARATE void use_aligned(void)
{
    void *block;
    if (posix_memalign(&block, 64, 952) == 0)
        free(last = block);
    last = new Aligned;
    delete static_cast<Aligned *>(last);
}

SEPARATE void load_image(void)
{
    last = malloc(3 << 20);
    free(last);
}
}

static void free_held(void)
{
    while (Session *session = held) {
        held = session->next;
        free(session);
    }
}

int main(int argc, char **argv)
{
    long rounds = number_argument(argc, argv, 1, 0), pause_us = number_argument(argc, argv, 2, 0);
    try {
        last = new char[(size_t)argc << 60];
        return 1;
    } catch (const std::bad_alloc &) {
        announce(getpid());
    }
    await_test();
    load_image();
    for (long i = 0; i < rounds; i++) {
        leak_session();
        hold_for_a_while();
        parse_request();
        use_aligned();
        if (pause_us && i % 10 == 0)
            usleep(10 * pause_us);
    }
    announce(rounds);
    await_test();
    std::thread(free_held).join();
    announce(0);
    await_test();
}
