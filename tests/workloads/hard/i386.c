/* A 32-bit program that needs no 32-bit libc. */
#ifdef __i386__
enum { SYS_EXIT = 1, SYS_CLOCK_GETTIME = 265, THREAD_CPU_TIME = 3 };

static inline __attribute__((always_inline)) long call(long number, long first, void *second)
{
    __asm__ volatile("int $0x80" : "+a"(number) : "b"(first), "c"(second) : "memory");
    return number;
}

__attribute__((noipa)) void spin_32(void)
{
    long time[2] = {0};
    while (!time[0] && time[1] < 100000000) {
        for (volatile int turn = 0; turn < 100000; turn = turn + 1) {
        }
        call(SYS_CLOCK_GETTIME, THREAD_CPU_TIME, time);
    }
}

__attribute__((noipa)) void outer(void)
{
    spin_32();
}

void _start(void)
{
    outer();
    call(SYS_EXIT, 0, 0);
}
#endif
