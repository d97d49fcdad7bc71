/* lives MODE [PROGRAM ARG...]: the unusual ways in which processes begin and end. */
#include <linux/sched.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "modes.h"

static char **program;
static pthread_t leader;

SPINNER(spin_before)
SPINNER(spin_child)
SPINNER(spin_worker)

static void become_program(void)
{
    require(execv(program[0], program) == 0, program[0]);
}

static pid_t start_program(void)
{
    pid_t child = fork();
    if (child == 0)
        become_program();
    return child;
}

static SEPARATE void *outlive_leader(void *unused)
{
    pthread_join(leader, NULL);
    announce(getpid());
    await_test();
    spin_worker(MS);
    return unused;
}

static SEPARATE void *exec_from_thread(void *unused)
{
    spin_worker(MS);
    become_program();
    return unused;
}

static SEPARATE void orphan(void)
{
    if (fork() != 0)
        return;
    await_test();
    spin_child(MS);
}

static SEPARATE void borrow_memory(void)
{
    /* NOLINTBEGIN(clang-analyzer-*): running on the parent's stack is the point. */
    if (vfork() == 0) {
        spin_child(MS);
        become_program();
    }
    /* NOLINTEND(clang-analyzer-*) */
    wait(NULL);
}

static SEPARATE void make_sibling(void)
{
    /* The creator has other code than the parent that the sibling is given. */
    long sibling = syscall(SYS_clone, CLONE_PARENT | SIGCHLD, 0, 0, 0, 0);
    require(sibling >= 0, "clone");
    if (sibling == 0)
        spin_child(MS);
}

static SEPARATE void reuse_pid(void)
{
    pid_t pid = start_program();
    waitpid(pid, NULL, 0);
    struct clone_args arguments = {
        .exit_signal = SIGCHLD, .set_tid = (unsigned long)&pid, .set_tid_size = 1};
    long child = syscall(SYS_clone3, &arguments, sizeof(arguments));
    require(child >= 0, "clone3");
    if (child == 0) {
        spin_child(MS);
        _exit(7);
    }
    waitpid(pid, NULL, 0);
    announce(pid);
}

static void move_to_next_cpu(pid_t pid, const cpu_set_t *allowed)
{
    static int cpu;
    do
        cpu = (cpu + 1) % CPU_SETSIZE;
    while (!CPU_ISSET(cpu, allowed));
    cpu_set_t one = {0};
    CPU_SET(cpu, &one);
    sched_setaffinity(pid, sizeof(one), &one);
}

/* Two programs take turns, so that a sample given to the wrong image shows. */
static void run_briefly(const cpu_set_t *allowed)
{
    char *programs[] = {program[0], program[1]};
    for (int pair = 0; pair < 100; pair++) {
        pid_t children[2];
        for (int i = 0; i < 2; i++) {
            program = (char *[]){programs[i], "20", NULL};
            children[i] = start_program();
        }
        for (int moves = 0; moves < 3; moves++) {
            usleep(4000);
            move_to_next_cpu(children[moves % 2], allowed);
            move_to_next_cpu(children[!(moves % 2)], allowed);
            move_to_next_cpu(children[moves % 2], allowed);
        }
        while (wait(NULL) > 0) {
        }
    }
    program = NULL;
}

/* One child ends and another begins after the storm, when the ring of its one CPU is full. */
static void storm(const cpu_set_t *allowed)
{
    move_to_next_cpu(0, allowed);
    int lifeline[2];
    require(pipe(lifeline) == 0, "pipe");
    pid_t victim = fork();
    close(lifeline[victim == 0]);
    if (victim == 0)
        _exit((int)read(lifeline[0], lifeline, 1));
    announce(victim);
    await_test();
    for (int i = 0; i < 6000; i++) {
        pid_t child = fork();
        if (child == 0)
            _exit(0);
        waitpid(child, NULL, 0);
    }
    close(lifeline[1]);
    waitpid(victim, NULL, 0);
    waitpid(start_program(), NULL, 0);
}

int main(int argc, char **argv)
{
    program = argv + 2;
    leader = pthread_self();
    pthread_t thread;
    pid_t child;
    cpu_set_t allowed;
    sched_getaffinity(0, sizeof(allowed), &allowed);
    /* Parent and child take turns at the test's lines, so neither may read ahead. */
    setvbuf(stdin, NULL, _IONBF, 0);

    if (MODE("orphan")) {
        announce(getpid());
        await_test();
        orphan();
    } else if (MODE("leader-exits")) {
        pthread_create(&thread, NULL, outlive_leader, NULL);
        pthread_exit(NULL);
    } else if (MODE("thread-execs")) {
        pthread_create(&thread, NULL, exec_from_thread, NULL);
        pthread_join(thread, NULL);
    } else if (MODE("exec")) {
        spin_before(MS);
        become_program();
    } else if (MODE("vfork")) {
        borrow_memory();
        spin_before(MS);
    } else if (MODE("spawn")) {
        require(posix_spawn(&child, program[0], NULL, NULL, program, environ) == 0, "posix_spawn");
        wait(NULL);
        spin_before(MS);
    } else if (MODE("sibling")) {
        make_sibling();
    } else if (MODE("reuse")) {
        reuse_pid();
    } else if (MODE("brief")) {
        run_briefly(&allowed);
    } else if (MODE("storm")) {
        storm(&allowed);
    }
    return 0;
}
