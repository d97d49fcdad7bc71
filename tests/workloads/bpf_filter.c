/*
 * bpf_filter NAME...: for each name loads a slow socket filter, runs it, and unloads it, so that
 * the next can take its address. With a first name of "wait", it waits once the next is loaded.
 */
#include <linux/bpf.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "spin.h"

enum { LENGTH = 2000 }; /* within the 20 KiB that older kernels allow a socket's options */

static int load(const char *name)
{
    static struct bpf_insn program[LENGTH];
    program[0] = (struct bpf_insn){.code = BPF_LDX | BPF_MEM | BPF_W, .src_reg = 1};
    for (int i = 1; i < LENGTH - 2; i++)
        program[i] = (struct bpf_insn){.code = BPF_ALU64 | BPF_DIV, .imm = 12345};
    program[LENGTH - 2] = (struct bpf_insn){.code = BPF_ALU64 | BPF_MOV};
    program[LENGTH - 1] = (struct bpf_insn){.code = BPF_JMP | BPF_EXIT};
    union bpf_attr request;
    memset(&request, 0, sizeof(request));
    request.prog_type = BPF_PROG_TYPE_SOCKET_FILTER;
    request.insns = (unsigned long)program;
    request.insn_cnt = LENGTH;
    request.license = (unsigned long)"";
    snprintf(request.prog_name, sizeof(request.prog_name), "%s", name);
    return (int)syscall(SYS_bpf, BPF_PROG_LOAD, &request, sizeof(request));
}

SEPARATE static void send_through(int socket)
{
    FOR_CPU_US(150000)
        for (int i = 0; i < 100; i++)
            send(socket, "x", 1, MSG_DONTWAIT);
}

int main(int argc, char **argv)
{
    int waits = argc > 1 && strcmp(argv[1], "wait") == 0;
    for (int i = 1 + waits; i < argc; i++) {
        int ends[2], program = load(argv[i]);
        if (socketpair(AF_UNIX, SOCK_DGRAM, 0, ends) < 0 ||
            setsockopt(ends[1], SOL_SOCKET, SO_ATTACH_BPF, &program, sizeof(program)) < 0) {
            perror("cannot attach a filter");
            return 1;
        }
        if (waits && i == 2) {
            announce(getpid());
            await_test();
        }
        send_through(ends[0]);
        close(ends[0]);
        close(ends[1]);
        close(program);
        usleep(100000);
    }
    return 0;
}
