#include "control/doctor.h"

#include <dlfcn.h>
#include <glob.h>
#include <gnu/libc-version.h>
#include <sys/capability.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "pmu/capture.h"
#include "pmu/ring_set.h"
#include "pmu/sysfs.h"
#include "query/rows.h"

struct doctor {
    const struct daemon *daemon;
    const struct config *config;
    struct rows_writer rows;
};

static void report(struct doctor *doctor, const char *check, const char *result,
                   const struct error *finding)
{
    rows_add_text(&doctor->rows, check);
    rows_add_text(&doctor->rows, result);
    rows_add_text(&doctor->rows, finding->cause);
    rows_add_text(&doctor->rows, *finding->cure ? finding->cure : NULL);
}

/* The format is what was found and, after CURE, what to do about it. */
__attribute__((format(printf, 4, 5))) static void note(struct doctor *doctor, const char *check,
                                                       const char *result, const char *format, ...)
{
    struct error finding;
    va_list arguments;
    va_start(arguments, format);
    error_set_va(&finding, 0, format, arguments);
    va_end(arguments);
    report(doctor, check, result, &finding);
}

/* Opens what a recording of the event would, without switching it on. Returns 1 if that works with
 * a notice, which is then the finding. */
static int try_event(const char *name, enum scope scope, struct error *finding)
{
    CLEANUP(plan_release) struct plan plan = {.scope = scope};
    CLEANUP(contexts_close) struct contexts contexts = {0};
    TRY(pmu_event_parse(name, SYSFS_PMUS, &plan.events, finding));
    TRY(plan_settle(&plan, finding));
    if (scope == SCOPE_CGROUP)
        TRY(cgroup_open(&plan.cgroup, "/", finding));
    TRY(plan_is_per_cpu(&plan) ? contexts_open(&contexts, &plan, finding)
                               : ring_set_open(&contexts.cpus, &plan, finding));
    *finding = plan.last_notice;
    return plan.notices.len > 0;
}

static void check_events(struct doctor *doctor)
{
    static const struct {
        const char *check, *event;
        enum scope scope;
        const char *if_not, *works;
    } trials[] = {
        {"programs", "cpu-clock:u", SCOPE_THREADS, "fail",
         "commands, processes and threads can be sampled"},
        {"whole machine", "cpu-clock:u", SCOPE_CPUS, "warn", "-a and -C work"},
        {"cgroups", "cpu-clock:u", SCOPE_CGROUP, "warn", "-G works"},
        {"kernel", "cpu-clock:k", SCOPE_THREADS, "warn", "the kernel is sampled, and has names"},
        {"hardware events", "cycles:u", SCOPE_THREADS, "warn", "the PMU samples cycles"},
        {"tracepoints", "sched:sched_process_exec", SCOPE_THREADS, "warn", "they open"},
    };
    for (size_t i = 0; i < LENGTH(trials); i++) {
        struct error finding;
        int result = try_event(trials[i].event, trials[i].scope, &finding);
        if (result == 0)
            note(doctor, trials[i].check, "ok", "%s", trials[i].works);
        else
            report(doctor, trials[i].check, result < 0 ? trials[i].if_not : "warn", &finding);
    }
}

static void check_capture(struct doctor *doctor)
{
    CLEANUP(capture_program_freep) struct capture_program *program = NULL;
    struct error finding;
    if (capture_program_load((struct capture_needs){CAPTURE_LARGEST_STACK, true}, &program,
                             &finding) < 0) {
        error_prefix(&finding, CAPTURE_MISSING);
        report(doctor, "BPF", "warn", &finding);
    } else if (!doctor->config->runtime_frames) {
        note(doctor, "BPF", "warn",
             "stacks of up to 1 MiB are whole, but interpreters' functions are not read" CURE
             "set runtime_frames = yes");
    } else {
        note(doctor, "BPF", "ok",
             "stacks of up to 1 MiB are whole, and have interpreters' functions");
    }
}

static bool has_capability(cap_value_t capability)
{
    cap_t ours = cap_get_proc();
    cap_flag_value_t value = CAP_CLEAR;
    cap_get_flag(ours, capability, CAP_EFFECTIVE, &value);
    cap_free(ours);
    return value == CAP_SET;
}

static void check_processes(struct doctor *doctor)
{
    CLEANUP(connector_close) struct connector connector = CONNECTOR_CLOSED;
    if (!connector_open(&connector))
        note(doctor, "proc connector", "warn",
             "exit codes are unknown: %s" CURE "run pmcd as root, outside any container",
             ERROR_TEXT(&connector.failure));
    else
        note(doctor, "proc connector", "ok", "forks, execs and exits are heard");

    if (has_capability(CAP_SYS_PTRACE) && has_capability(CAP_DAC_READ_SEARCH) &&
        (has_capability(CAP_CHECKPOINT_RESTORE) || has_capability(CAP_SYS_ADMIN)))
        note(doctor, "mapped files", "ok", "those of any process can be read, even once deleted");
    else
        note(doctor, "mapped files", "warn",
             "other users' programs and deleted libraries may lack stacks and names" CURE
             "give pmcd "
             "CAP_SYS_PTRACE, CAP_DAC_READ_SEARCH and CAP_CHECKPOINT_RESTORE, as its unit does");

    if (clock_namespace_offset)
        note(doctor, "time namespace", "ok", "its clock is %s %s, which is allowed for",
             units_duration(llabs(clock_namespace_offset)).text,
             clock_namespace_offset > 0 ? "ahead" : "behind");

    struct rlimit descriptors = {0};
    getrlimit(RLIMIT_NOFILE, &descriptors);
    long long threads =
        (long long)(descriptors.rlim_cur / 2 / 2 / MAX(sysconf(_SC_NPROCESSORS_CONF), 1));
    note(doctor, "descriptors", threads < 200 ? "warn" : "ok",
         "enough to attach to about %s threads" CURE "%s", units_count(threads).text,
         threads < 200 ? "raise LimitNOFILE= or 'ulimit -n'" : "");
}

/* Of our own C library, which most programs share. */
static void check_names(struct doctor *doctor)
{
    Dl_info library = {0};
    dladdr((void *)gnu_get_libc_version, &library);
    struct stat status;
    int fd = library.dli_fname ? open(library.dli_fname, O_PATH | O_CLOEXEC) : -1;
    CLEANUP(inspection_release)
    struct inspection inspection = {
        .verb = INSPECT_NAMES, .module = module_new(MODULE_FILE, library.dli_fname ?: "libc", fd)};
    if (fd >= 0 && fstat(fd, &status) == 0) {
        inspection.module->file.size = status.st_size;
        inspection.module->file.mtime_ns = file_mtime_ns(&status);
    }
    vec_add(&inspection.offsets, (char *)gnu_get_libc_version - (char *)library.dli_fbase);
    struct inspector *inspector = store_names(doctor->daemon->store);
    inspector_ask_and_wait(inspector, &inspection);
    inspector_forget(inspector, inspection.module->serial);
    if (inspection.result < 0) {
        note(doctor, "names", "fail",
             "an inspector could not read the C library (%s)" CURE "let pmcd start "
             "processes and use seccomp, and see its log",
             strerror(-inspection.result));
        return;
    }
    note(doctor, "names", "ok", "the sandboxed inspector reads symbols");
    if (*inspection.missing_id)
        note(doctor, "debug files", "warn",
             "the C library's inner functions show as offsets" CURE
             "install its debug files (Debian: "
             "libc6-dbg)");
    else
        note(doctor, "debug files", "ok", "the C library has its debug information");
}

static void check_store(struct doctor *doctor)
{
    const char *path = doctor->daemon->db_path;
    struct store_health health = store_health(doctor->daemon->store);
    const struct error *write_error =
        health.write_error.code ? &health.write_error : &health.shortage;
    if (write_error->code)
        note(doctor, "database", "fail", "%s" CURE "%s", write_error->cause,
             *write_error->cure ? write_error->cure : "check the disk that holds it");
    else
        note(doctor, "database", "ok", "%s takes %s, with %s free", path,
             units_bytes(health.file_bytes).text, units_bytes(health.free_bytes).text);

    AUTO_BUFFER pattern = {0};
    for (const char *at = path; *at; at++)
        buffer_printf(&pattern, "%s%c", strchr("*?[\\", *at) ? "\\" : "", *at);
    buffer_add_text(&pattern, STORE_ASIDE_INFIX "*[Z0-9]");
    glob_t found = {0};
    if (glob(pattern.at, 0, NULL, &found) == 0)
        note(doctor, "damage", "warn",
             "%s was set aside, and does not expire" CURE "save what you need with "
             "'sqlite3 FILE .recover', and remove it",
             found.gl_pathv[found.gl_pathc - 1]);
    globfree(&found);
}

static void check_settings(struct doctor *doctor)
{
    const struct config *config = doctor->config;
    struct config on_disk;
    struct error error;
    if (config_load(doctor->daemon->config_path, &on_disk, &error) < 0)
        note(doctor, "settings", "fail", "%s" CURE "%s", error.cause,
             *error.cure ? error.cure : "correct it, or the next start will fail");
    else
        note(doctor, "settings", "ok", "no mistakes");
    if (config->gid == CONFIG_NO_GROUP)
        note(doctor, "access", "warn",
             "there is no group %s, so only root is trusted" CURE "'systemd-sysusers' creates it, "
             "and a restart applies it",
             config->group);
    else
        note(doctor, "access", "ok", "root and the group %s can do everything, and others %s",
             config->group, config->allow_users ? "can measure their own programs" : "nothing");
}

int doctor_serve(const struct query *query, const struct daemon *daemon,
                 const struct config *config)
{
    struct doctor doctor = {daemon, config};
    int result = rows_begin(&doctor.rows, query, "check result detail cure");
    if (query->caller->is_confined) {
        note(&doctor, "access", "warn",
             "you can measure only your own programs, in user space" CURE "for more, and for "
             "the other checks, use sudo or join the group %s",
             config->group);
    } else {
        check_events(&doctor);
        check_capture(&doctor);
        check_processes(&doctor);
        check_names(&doctor);
    }
    if (!query->caller->is_confined && !daemon->is_private) {
        check_store(&doctor);
        check_settings(&doctor);
    }
    result = result ?: rows_end(&doctor.rows);
    rows_writer_release(&doctor.rows);
    return result;
}
