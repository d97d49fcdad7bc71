#include "inspect/child/sandbox.h"

#include <fcntl.h>
#include <grp.h>
#include <seccomp.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/capability.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/time.h>

#include "base/error.h"
#include "base/mem.h"
#include "base/scope.h"
#include "inspect/protocol.h"
#include "system/safe_open.h"

enum { MAX_DESCRIPTORS = 512 };
static const rlim_t max_heap = (rlim_t)4 << 30;

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
static const bool sanitized = true; /* needs terabytes of shadow, and stderr for its reports */
#else
static const bool sanitized = false;
#endif

#ifdef __SANITIZE_ADDRESS__
/* A mapped file that is cut short ends an inspector by design. That is no bug to report. */
__attribute__((visibility("default"))) const char *__asan_default_options(void);
const char *__asan_default_options(void)
{
    return "handle_sigbus=0";
}
#endif

static int close_others(void)
{
    AUTO_CLOSE int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    for (int fd = 0; fd < (sanitized ? 2 : 3); fd++)
        if (null < 0 || dup2(null, fd) < 0)
            close(fd);
    scope_close(&null);
    closefrom(INSPECT_SOCKET + 1);
    return chdir("/") < 0 ? negative_errno() : 0;
}

static void lower_limit(int resource, rlim_t value)
{
    struct rlimit limit;
    if (getrlimit(resource, &limit) == 0 && value < limit.rlim_max)
        setrlimit(resource, &(struct rlimit){value, value});
}

/* An ordinary user cannot change ids, nor can root where a user namespace maps no others. */
static bool has_failed(int result)
{
    return result < 0 && errno != EPERM && errno != EINVAL;
}

static int drop_privilege(void)
{
    for (int capability = 0; prctl(PR_CAPBSET_DROP, capability, 0, 0, 0) == 0; capability++) {
    }
    if (has_failed(setgroups(0, NULL)) ||
        has_failed(setresgid(USER_NOBODY, USER_NOBODY, USER_NOBODY)) ||
        has_failed(setresuid(USER_NOBODY, USER_NOBODY, USER_NOBODY)))
        return negative_errno();

    cap_t none = cap_init();
    int result = none && cap_set_proc(none) == 0 ? 0 : negative_errno();
    cap_free(none);
    TRY(result);
    /* Not dumpable, so that others with its uid cannot read the files that it holds. */
    if (prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
        prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0) < 0)
        return negative_errno();
    return 0;
}

static int add_rules(scmp_filter_ctx filter)
{
    static const int allowed[] = {
        SCMP_SYS(read),           SCMP_SYS(pread64),      SCMP_SYS(lseek),
        SCMP_SYS(write),          SCMP_SYS(close),        SCMP_SYS(recvmsg),
        SCMP_SYS(recvfrom),       SCMP_SYS(fstat),        SCMP_SYS(brk),
        SCMP_SYS(munmap),         SCMP_SYS(mremap),       SCMP_SYS(madvise),
        SCMP_SYS(futex),          SCMP_SYS(setitimer),    SCMP_SYS(clock_gettime),
        SCMP_SYS(exit_group),     SCMP_SYS(rt_sigreturn), SCMP_SYS(restart_syscall),
        SCMP_SYS(rt_sigprocmask),
    };
    for (size_t i = 0; i < LENGTH(allowed); i++)
        TRY(seccomp_rule_add(filter, SCMP_ACT_ALLOW, allowed[i], 0));
    /* glibc's qsort chooses its method by the size of memory, and does not expect a refusal. */
    TRY(seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(sysinfo), 0));
    if (sanitized)
        TRY(seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(sigaltstack), 0));
    struct scmp_arg_cmp no_code = SCMP_A2(SCMP_CMP_MASKED_EQ, PROT_EXEC, 0);
    TRY(seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(mmap), 1, no_code));
    TRY(seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(mprotect), 1, no_code));
    /* libelf checks its descriptor with these. glibc's fstat is the second. */
    TRY(seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(fcntl), 1,
                         SCMP_A1(SCMP_CMP_EQ, F_GETFD)));
    return seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(newfstatat), 1,
                            SCMP_A3(SCMP_CMP_EQ, AT_EMPTY_PATH));
}

int sandbox_enter(void)
{
    TRY(close_others());
    lower_limit(RLIMIT_CORE, 0);
    lower_limit(RLIMIT_NOFILE, MAX_DESCRIPTORS);
    if (!sanitized)
        lower_limit(RLIMIT_DATA, max_heap);
    TRY(drop_privilege());

    /* An error rather than death: the libraries probe for files, and carry on without them. */
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(EPERM));
    if (!filter)
        return -ENOMEM;
    int result = add_rules(filter);
    if (result == 0)
        result = seccomp_load(filter);
    seccomp_release(filter);
    return result;
}

void sandbox_allow_cpu(unsigned seconds)
{
    setitimer(ITIMER_PROF, &(struct itimerval){.it_value.tv_sec = seconds}, NULL);
}
