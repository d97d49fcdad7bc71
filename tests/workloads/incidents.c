/*
 * incidents CASE [NUMBER]: what goes wrong on a server without using its CPU. Each prints its pid
 * once it is set up, waits for a line, and prints its own account of what it did.
 */
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "spin.h"

static pthread_mutex_t accounts = PTHREAD_MUTEX_INITIALIZER, ledger = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t both;
static long number;
static int there[2], back[2];

static long wall_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

static pthread_t start(const char *name, void *(*body)(void *))
{
    pthread_t thread;
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 256 << 10);
    if (pthread_create(&thread, &small, body, NULL) != 0)
        exit(1);
    pthread_setname_np(thread, name);
    return thread;
}

static void ready(void)
{
    announce(getpid());
    await_test();
}

static void share_one_cpu(void)
{
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    CPU_SET(sched_getcpu(), &cpus);
    sched_setaffinity(0, sizeof(cpus), &cpus);
}

/* The kernel's own sum of the time that this thread has waited for a CPU. */
static long runnable_us(void)
{
    char line[128] = "";
    int fd = open("/proc/thread-self/schedstat", O_RDONLY);
    if (read(fd, line, sizeof(line) - 1) < 0)
        exit(1);
    close(fd);
    return strtol(line + strcspn(line, " "), NULL, 10) / 1000;
}

SEPARATE void take_both(pthread_mutex_t *first, pthread_mutex_t *second)
{
    pthread_mutex_lock(first);
    pthread_barrier_wait(&both);
    pthread_mutex_lock(second);
}

SEPARATE void *transfer(void *unused)
{
    take_both(&accounts, &ledger);
    return unused;
}

SEPARATE void *audit(void *unused)
{
    take_both(&ledger, &accounts);
    return unused;
}

SEPARATE void *idle(void *unused)
{
    pause();
    return unused;
}

SPINNER(crunch)

SEPARATE void *compute(void *unused)
{
    crunch(-1);
    return unused;
}

/* Two threads that are stuck, NUMBER that are idle, and with a negative one, one that runs. */
static void deadlock(void)
{
    pthread_barrier_init(&both, NULL, 2);
    start("transfer", transfer);
    start("audit", audit);
    for (long i = 0; i < number; i++)
        start("idle", idle);
    if (number < 0)
        start("compute", compute);
    ready();
}

SEPARATE void rebuild_index(void)
{
    pthread_mutex_lock(&accounts);
    pthread_barrier_wait(&both);
    SPIN(10)
    pthread_mutex_unlock(&accounts);
}

SEPARATE void look_up(void)
{
    pthread_mutex_lock(&accounts);
    pthread_mutex_unlock(&accounts);
}

SEPARATE void *serve(void *unused)
{
    for (long i = 0; i < number; i++) {
        pthread_barrier_wait(&both);
        look_up();
        pthread_barrier_wait(&both);
    }
    return unused;
}

static void lock(void)
{
    pthread_barrier_init(&both, NULL, 4);
    ready();
    pthread_t readers[] = {start("reader", serve), start("reader", serve), start("reader", serve)};
    for (long i = 0; i < number; i++) {
        rebuild_index();
        pthread_barrier_wait(&both);
    }
    for (int i = 0; i < 3; i++)
        pthread_join(readers[i], NULL);
}

SEPARATE void answer_request(void)
{
    usleep(200);
}

/* It wakes often, but has the lowest priority on a CPU that others keep busy. */
static void starved(void)
{
    share_one_cpu();
    pid_t hog = fork();
    if (hog == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        crunch(-1);
    }
    sched_setscheduler(0, SCHED_IDLE, &(struct sched_param){0});
    ready();
    long before = runnable_us();
    for (long end = wall_us() + 1000 * number; wall_us() < end;)
        answer_request();
    announce(runnable_us() - before);
    await_test();
}

static void throttled(void)
{
    ready();
    crunch(number);
    ready();
}

SEPARATE void save_order(int fd)
{
    static char page[1 << 16];
    if (pwrite(fd, page, sizeof(page), 0) < 0 || fdatasync(fd) < 0)
        exit(1);
}

SEPARATE void check_config(void)
{
    if (access("/nowhere/config", R_OK) == 0)
        exit(1);
}

static void slow_io(void)
{
    int fd = open(".", O_TMPFILE | O_WRONLY, 0600);
    for (long i = 0; i < number; i++) {
        save_order(fd);
        check_config();
        check_config();
    }
}

SEPARATE void pass_on(int to, int from)
{
    char byte = 0;
    if (write(to, &byte, 1) != 1 || read(from, &byte, 1) != 1)
        exit(0);
}

SEPARATE void *echo(void *unused)
{
    for (char byte; read(there[0], &byte, 1) == 1 && write(back[1], &byte, 1) == 1;) {
    }
    return unused;
}

SEPARATE void nap(void)
{
    usleep(20000);
}

/* Very many short waits, and a few long ones. It prints the time off the CPU, and that in naps. */
static void chatter(void)
{
    share_one_cpu();
    if (pipe(there) < 0 || pipe(back) < 0)
        exit(1);
    start("echo", echo);
    ready();
    long began = wall_us() - cpu_us(), naps = 0;
    for (int round = 0; round < 10; round++) {
        for (long i = 0; i < number / 10; i++)
            pass_on(there[1], back[0]);
        naps -= wall_us();
        nap();
        naps += wall_us();
    }
    printf("%ld %ld\n", wall_us() - cpu_us() - began, naps);
    fflush(stdout);
    await_test();
}

SEPARATE long handle_order(long id)
{
    return id + 1;
}

/* A USDT probe as <sys/sdt.h> makes it, which is passed only while its semaphore is raised. */
__attribute__((section(".probes"))) volatile unsigned short shipped_semaphore;

SEPARATE void ship_order(void)
{
    if (shipped_semaphore)
        __asm__ volatile("1: nop\n.pushsection .note.stapsdt, \"\", \"note\"\n.balign 4\n"
                         ".4byte 8, 3f - 2f, 3\n.asciz \"stapsdt\"\n"
                         "2: .8byte 1b, 0, shipped_semaphore\n.asciz \"shop\", \"shipped\", \"\"\n"
                         "3: .balign 4\n.popsection");
}

SEPARATE void *take_orders(void *unused)
{
    for (long i = 0; i < number; i++) {
        handle_order(i);
        ship_order();
    }
    return unused;
}

/* For each line: NUMBER in this thread, in a new one, and in a child that gives pmcd a moment. */
static void orders(void)
{
    for (announce(getpid());; announce(shipped_semaphore)) {
        await_test();
        take_orders(NULL);
        pthread_join(start("clerk", take_orders), NULL);
        if (fork() == 0) {
            await_test();
            take_orders(NULL);
            _exit(0);
        }
        wait(NULL);
    }
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } cases[] = {{"deadlock", deadlock},   {"lock", lock},       {"starved", starved},
                 {"throttled", throttled}, {"slow-io", slow_io}, {"chatter", chatter},
                 {"orders", orders}};
    setvbuf(stdin, NULL, _IONBF, 0);
    number = number_argument(argc, argv, 2, 0);
    for (size_t i = 0; argc > 1 && i < sizeof(cases) / sizeof(*cases); i++)
        if (strcmp(argv[1], cases[i].name) == 0)
            cases[i].run();
    return 0;
}
