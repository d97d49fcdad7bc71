/* bpf_updates MS: updates a BPF map, during which the kernel runs no BPF program on its CPU. */
#include <linux/bpf.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "spin.h"

int main(int argc, char **argv)
{
    static char value[1 << 20];
    static union bpf_attr create = {.map_type = BPF_MAP_TYPE_ARRAY,
                                    .key_size = 4,
                                    .value_size = sizeof(value),
                                    .max_entries = 1},
                          update;
    update.map_fd = syscall(SYS_bpf, BPF_MAP_CREATE, &create, sizeof(create));
    update.key = update.value = (unsigned long)value;
    for (clock_t end = number_argument(argc, argv, 1, 500) * (CLOCKS_PER_SEC / 1000);
         clock() < end;)
        if (syscall(SYS_bpf, BPF_MAP_UPDATE_ELEM, &update, sizeof(update)) < 0)
            return 1;
    return 0;
}
