/* It is attached to nothing, and runs only when the daemon calls it. */
#include "bpf/kernel_names.h"

#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

char licence[] SEC("license") = "Dual MIT/GPL";

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __uint(max_entries, 1);
    __uint(key_size, sizeof(uint32_t));
    __uint(value_size, sizeof(struct kernel_question));
} questions SEC(".maps");

SEC("syscall")
int pmcd_name(void *context)
{
    (void)context;
    static const char format[] = "%pS";
    struct kernel_question *question = bpf_map_lookup_elem(&questions, &(uint32_t){0});
    if (!question)
        return 1;
    __u64 address = question->address;
    if (address)
        return bpf_snprintf(question->text, sizeof(question->text), format, &address,
                            sizeof(address)) <= 0;
    bpf_kallsyms_lookup_name(question->text, sizeof(question->text), 0, &address);
    question->address = address;
    return 0;
}
