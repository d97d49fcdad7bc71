/*
 * jitdump now|late|damaged: runs generated code at one address as "first" and then as "second", and
 * then at another that it has been moved to. It writes ./jit-PID.dump as it goes, or at its end.
 */
#include <stdint.h>
#include <time.h>

#include "generated.h"

SPINNER(called_by_first)
SPINNER(called_by_second)
SPINNER(called_after_moving)

static FILE *dump;

#define PUT(type, ...) fwrite((type[]){__VA_ARGS__}, sizeof((type[]){__VA_ARGS__}), 1, dump)

static void begin_record(uint32_t type, size_t size)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    PUT(uint32_t, type, 16 + size);
    PUT(uint64_t, now.tv_sec * 1000000000 + now.tv_nsec);
}

/* The call in it is on the second of its two lines. */
static void load(uint64_t address, uint64_t index, const char *name, uint32_t line)
{
    begin_record(2, 16 + 2 * 16 + sizeof("made.js") + 2);
    PUT(uint64_t, address, 2, address);
    PUT(uint32_t, line - 1, 0);
    fwrite("made.js", sizeof("made.js"), 1, dump);
    PUT(uint64_t, address + 4);
    PUT(uint32_t, line, 0);
    PUT(uint8_t, 0xff, 0);

    begin_record(0, 40 + strlen(name) + 1 + sizeof(code));
    PUT(uint32_t, getpid(), getpid());
    PUT(uint64_t, address, address, sizeof(code), index);
    fwrite(name, strlen(name) + 1, 1, dump);
    fwrite(code, sizeof(code), 1, dump);
}

static void move(uint64_t from, uint64_t to, uint64_t index)
{
    begin_record(1, 48);
    PUT(uint32_t, getpid(), getpid());
    PUT(uint64_t, to, from, to, sizeof(code), index);
}

int main(int argc, char **argv)
{
    char path[32];
    snprintf(path, sizeof(path), "jit-%d.dump", getpid());
    if (argc != 2 || !(dump = fopen(path, "w+")))
        return 1;
    if (strcmp(argv[1], "late") != 0)
        setvbuf(dump, NULL, _IONBF, 0);
    if (mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(dump), 0) == MAP_FAILED)
        return 1;
    PUT(uint32_t, 0x4a695444, 1, 40, 0, 0, getpid());
    PUT(uint64_t, 0, 0);
    if (strcmp(argv[1], "damaged") == 0)
        PUT(uint64_t, 0, 0);

    generated_function *here = generate(), *there = generate();
    load((uintptr_t)here, 1, "first", 10);
    here(400, called_by_first);
    load((uintptr_t)here, 2, "second", 20);
    here(400, called_by_second);
    move((uintptr_t)here, (uintptr_t)there, 2);
    there(100, called_after_moving);
    return fclose(dump);
}
