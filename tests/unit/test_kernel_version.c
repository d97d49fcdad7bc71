/* BPF must stay off the kernels on which it can hang the machine, and those cannot be tried. */
#include "unit/support.h"

#include "base/text.h"
#include "bpf/kernel_version.h"

static void only_safe_kernels_get_bpf(void **state)
{
    (void)state;
    static const struct {
        const char *release, *version, *refusal;
    } kernels[] = {
        {"5.10.0-28-amd64", "#1 SMP Debian 5.10.209-2 (2024-01-31)", "too old"},
        {"5.18.19", "#1 SMP", NULL},
        {"5.19.0-46-generic", "#47-Ubuntu SMP", "hang"},
        {"6.0.12", "#1 SMP", "hang"},
        {"6.1.35", "#1 SMP", "hang"},
        {"6.1.36", "#1 SMP", NULL},
        {"6.1.0-9-amd64", "#1 SMP PREEMPT_DYNAMIC Debian 6.1.27-1 (2023-05-08)", "6.1.27 it could"},
        {"6.1.0-10-amd64", "#1 SMP PREEMPT_DYNAMIC Debian 6.1.37-1 (2023-07-03)", NULL},
        {"6.1.0-1036-oem", "#36-Ubuntu SMP", "hang"},
        {"6.1.20", "#1 SMP Debian 12.5 built it", "hang"},
        {"6.2.16-3-pve", "#1 SMP PVE 6.2.16-3", "hang"},
        {"6.3.9-arch1-1", "#1 SMP", "hang"},
        {"6.3.10", "#1 SMP", NULL},
        {"6.4-rc1", "#1 SMP", NULL},
        {"6.12.48+deb13-amd64", "#1 SMP PREEMPT_DYNAMIC Debian 6.12.48-1 (2025-09-20)", NULL},
        {"unknown", "", "too old"},
    };
    for (size_t i = 0; i < LENGTH(kernels); i++) {
        struct utsname system = {0};
        text_copy(system.release, sizeof(system.release), kernels[i].release);
        text_copy(system.version, sizeof(system.version), kernels[i].version);
        struct error error = {0};
        if ((kernel_version_check(&system, &error) < 0) != (kernels[i].refusal != NULL) ||
            !strstr(error.cause, kernels[i].refusal ?: ""))
            fail_msg("%s: '%s'", kernels[i].release, error.cause);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(only_safe_kernels_get_bpf)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
