#include "system/procfs.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/scope.h"
#include "base/text.h"
#include "system/script.h"

enum { LARGEST_FILE = 64 << 20, LONGEST_ARGS = 4096 };
static const char deleted[] = " (deleted)";

int procfs_read(int proc, uint32_t task, const char *file, struct buffer *out)
{
    char path[64];
    snprintf(path, sizeof(path), "%u/%s", task, file);
    return file_read(proc, path, LARGEST_FILE, out);
}

int procfs_open_root(int proc, uint32_t task)
{
    char path[32];
    snprintf(path, sizeof(path), "%u/root", task);
    return openat(proc, path, O_PATH | O_CLOEXEC);
}

static void skip_fields(struct cursor *text, unsigned count)
{
    while (count--)
        cursor_until(text, ' ');
}

/* In our time namespace, where a task that is older than its boot wraps around to below zero. */
static int64_t start_since_boot(const struct proc_stat *stat)
{
    return (int64_t)(stat->start_ticks * (uint64_t)(SECOND / sysconf(_SC_CLK_TCK)));
}

bool procfs_parse_stat(struct cursor text, struct proc_stat *stat)
{
    /* The name can hold anything, so it ends at the last bracket. */
    cursor_until(&text, '(');
    const uint8_t *close = text.left ? memrchr(text.at, ')', text.left) : NULL;
    if (!close)
        return false;
    *stat = (struct proc_stat){0};
    memcpy(stat->comm, text.at, MIN(close - text.at, COMM_SIZE - 1));
    cursor_take(&text, close - text.at + 2);
    stat->state = (char)cursor_u8(&text);
    stat->dead = stat->state == 'Z' || stat->state == 'X';
    stat->parent_pid = cursor_number(&text, 10);
    skip_fields(&text, 10);
    stat->cpu_ticks = cursor_number(&text, 10);
    stat->cpu_ticks += cursor_number(&text, 10);
    skip_fields(&text, 5);
    stat->threads = cursor_number(&text, 10);
    skip_fields(&text, 2);
    stat->start_ticks = cursor_number(&text, 10);
    struct cursor rest = text;
    skip_fields(&rest, 17);
    stat->cpu = cursor_number(&rest, 10) & UINT16_MAX;
    int64_t start = start_since_boot(stat);
    bool fits = stat->start_ticks <= UINT64_MAX / (SECOND / sysconf(_SC_CLK_TCK));
    return !text.failed && fits && start > INT64_MIN / 4 && start < INT64_MAX / 2;
}

int procfs_stat(int proc, uint32_t task, struct proc_stat *stat)
{
    /* The file of the same name one level up adds up every thread of the process. */
    char file[32];
    snprintf(file, sizeof(file), "task/%u/stat", task);
    AUTO_BUFFER text = {0};
    TRY(procfs_read(proc, task, file, &text));
    return procfs_parse_stat(cursor_over(text.at, text.len), stat) ? 0 : -ESRCH;
}

bool procfs_parse_status(struct cursor text, struct proc_status *status)
{
    *status = (struct proc_status){0};
    bool has_uid = false;
    while (text.left && !status->inner_pid) {
        struct cursor line = cursor_until(&text, '\n');
        if (cursor_accept(&line, "Tgid:"))
            status->pid = cursor_number(&line, 10);
        if (cursor_accept(&line, "Uid:")) {
            status->uid = cursor_number(&line, 10);
            has_uid = !line.failed;
        }
        if (cursor_accept(&line, "NStgid:"))
            while (line.left)
                status->inner_pid = cursor_number(&line, 10);
    }
    return has_uid && status->pid;
}

int procfs_status(int proc, uint32_t task, struct proc_status *status)
{
    AUTO_BUFFER text = {0};
    TRY(procfs_read(proc, task, "status", &text));
    return procfs_parse_status(cursor_over(text.at, text.len), status) ? 0 : -ESRCH;
}

int procfs_open_memory(int proc, uint32_t task, struct proc_owner *owner)
{
    char path[32];
    snprintf(path, sizeof(path), "%u/mem", task);
    AUTO_CLOSE int fd = openat(proc, path, O_RDONLY | O_CLOEXEC);
    /* Asked afterwards: if the process has run another program since, the memory reads as empty. */
    struct stat file;
    if (fd < 0 || fstatat(proc, path, &file, 0) < 0)
        return negative_errno();
    struct proc_status status;
    TRY(procfs_status(proc, task, &status));
    *owner = (struct proc_owner){status.uid, file.st_uid};
    return take_fd(&fd);
}

static bool are_all(struct cursor ids, uint64_t id)
{
    for (int i = 0; i < 4; i++) /* real, effective, saved and filesystem */
        if (cursor_number(&ids, 10) != id)
            return false;
    return !ids.failed;
}

int procfs_check_owner(int proc, uint32_t task, struct user user)
{
    char path[32];
    snprintf(path, sizeof(path), "%u/status", task);
    AUTO_CLOSE int fd = openat(proc, path, O_RDONLY | O_CLOEXEC);
    struct stat file;
    if (fd < 0 || fstat(fd, &file) < 0)
        return errno == ENOENT || errno == ESRCH ? -ESRCH : -EACCES;
    AUTO_BUFFER text = {0};
    int result = file_read_fd(fd, LARGEST_FILE, &text);
    if (result < 0)
        return result == -ESRCH ? result : -EACCES;
    bool has_uid = false, has_gid = false, is_plain = false, has_memory = false;
    for (struct cursor in = cursor_over(text.at, text.len); in.left;) {
        struct cursor line = cursor_until(&in, '\n');
        if (cursor_accept(&line, "Uid:"))
            has_uid = are_all(line, user.uid);
        else if (cursor_accept(&line, "Gid:"))
            has_gid = are_all(line, user.gid);
        else if (cursor_accept(&line, "CapPrm:"))
            is_plain = cursor_number(&line, 16) == 0 && !line.failed;
        else
            has_memory |= cursor_accept(&line, "VmSize:");
    }
    /* The file is root's if the task is not dumpable, and also once it has given up its memory. */
    return has_uid && has_gid && is_plain && (file.st_uid == user.uid || !has_memory) ? 0 : -EACCES;
}

static int list_numbers(int proc, const char *path, id_list *ids)
{
    ids->len = 0;
    AUTO_CLOSE int fd = openat(proc, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    CLEANUP(closedirp) DIR *directory = fd < 0 ? NULL : fdopendir(fd);
    if (!directory)
        return negative_errno();
    take_fd(&fd);
    for (struct dirent *entry; (entry = readdir(directory));) {
        struct cursor name = cursor_over(entry->d_name, strlen(entry->d_name));
        uint64_t id = cursor_number(&name, 10);
        if (!name.failed && !name.left)
            vec_add(ids, id);
    }
    vec_sort(ids, id_compare);
    return 0;
}

int procfs_processes(int proc, id_list *ids)
{
    return list_numbers(proc, ".", ids);
}

int procfs_threads(int proc, uint32_t pid, id_list *ids)
{
    char path[32];
    snprintf(path, sizeof(path), "%u/task", pid);
    return list_numbers(proc, path, ids);
}

void procfs_trim_deleted(char *path)
{
    if (text_ends(path, deleted))
        path[strlen(path) - strlen(deleted)] = '\0';
}

void procfs_trim_path(int proc, uint32_t task, char *path)
{
    if (!text_ends(path, deleted))
        return;
    AUTO_CLOSE int root = procfs_open_root(proc, task);
    AUTO_CLOSE int file = root < 0 ? -1 : safe_open_path(root, path, OPEN_CACHED);
    if (file < 0)
        procfs_trim_deleted(path);
}

char *procfs_exe(int proc, uint32_t task)
{
    char path[32];
    snprintf(path, sizeof(path), "%u/exe", task);
    char *exe = file_read_link(proc, path);
    if (exe)
        procfs_trim_path(proc, task, exe);
    return exe;
}

char *procfs_parse_cgroup(struct cursor text)
{
    struct cursor best = {0};
    while (text.left) {
        struct cursor line = cursor_until(&text, '\n');
        cursor_until(&line, ':');
        bool unified = cursor_accept(&line, ":");
        if (unified || (!best.at && cursor_accept(&line, "name=systemd:")))
            best = line;
    }
    return best.at ? mem_strndup((const char *)best.at, best.left) : NULL;
}

char *procfs_cgroup(int proc, uint32_t task)
{
    AUTO_BUFFER text = {0};
    if (procfs_read(proc, task, "cgroup", &text) < 0)
        return NULL;
    char *cgroup = procfs_parse_cgroup(cursor_over(text.at, text.len));
    if (cgroup)
        procfs_trim_deleted(cgroup);
    return cgroup;
}

static ssize_t read_command_line(int proc, uint32_t task, char *out, size_t size)
{
    char path[32];
    snprintf(path, sizeof(path), "%u/cmdline", task);
    AUTO_CLOSE int fd = openat(proc, path, O_RDONLY | O_CLOEXEC);
    ssize_t length = fd < 0 ? 0 : read(fd, out, size);
    return MAX(length, 0);
}

bool procfs_script(int proc, uint32_t task, const char *exe, char **script)
{
    enum { LONGEST_COMMAND_LINE = 128 << 10 }; /* a main class comes after its class path */
    if (!script_is_interpreter(exe))
        return true;
    AUTO_FREE char *words = mem_alloc(LONGEST_COMMAND_LINE);
    ssize_t length = read_command_line(proc, task, words, LONGEST_COMMAND_LINE);
    *script = script_find(exe, cursor_over(words, length));
    return length;
}

char *procfs_args(int proc, uint32_t task)
{
    char args[LONGEST_ARGS];
    ssize_t length = read_command_line(proc, task, args, sizeof(args));
    while (length > 0 && !args[length - 1])
        length--;
    for (ssize_t i = 0; i < length; i++)
        if (!args[i])
            args[i] = ' ';
    return length > 0 ? mem_strndup(args, length) : NULL;
}

struct proc_place procfs_blocked_at(int proc, uint32_t task)
{
    AUTO_BUFFER text = {0};
    const char *last =
        procfs_read(proc, task, "syscall", &text) == 0 ? strrchr(buffer_text(&text), ' ') : NULL;
    const char *before = last ? memrchr(text.at, ' ', last - text.at) : NULL;
    return before ? (struct proc_place){strtoull(before, NULL, 16), strtoull(last, NULL, 16)}
                  : (struct proc_place){0};
}

int64_t procfs_start_time(const struct proc_stat *stat)
{
    /* In this order, being preempted between the two also rounds down. */
    int64_t monotonic = clock_monotonic();
    return start_since_boot(stat) - (clock_read(CLOCK_BOOTTIME) - monotonic);
}

static char *unescape_path(struct cursor text)
{
    struct buffer path = {0};
    buffer_extend(&path, 0);
    while (text.left)
        buffer_add_value(&path, uint8_t, cursor_accept(&text, "\\012") ? '\n' : cursor_u8(&text));
    return path.at;
}

bool procfs_next_code(struct cursor *text, struct map_record *record)
{
    while (text->left) {
        struct cursor line = cursor_until(text, '\n');
        record->start = cursor_number(&line, 16);
        cursor_accept(&line, "-");
        record->end = cursor_number(&line, 16);
        const char *permissions = cursor_take(&line, 5);
        if (!permissions || permissions[3] != 'x')
            continue;
        record->is_shared = permissions[4] == 's';
        record->offset = cursor_number(&line, 16);
        uint64_t major = cursor_number(&line, 16);
        cursor_accept(&line, ":");
        record->device = makedev(major, cursor_number(&line, 16));
        record->inode = cursor_number(&line, 10);
        cursor_skip_blanks(&line);
        if (!line.failed) {
            record->path = unescape_path(line);
            return true;
        }
    }
    return false;
}

void procfs_confirm_path(int proc, uint32_t task, struct map_record *record)
{
    if (!strchr(record->path, '\n'))
        return;
    char link[80];
    snprintf(link, sizeof(link), "%u/map_files/%" PRIx64 "-%" PRIx64, task, record->start,
             record->end);
    char *path = file_read_link(proc, link);
    if (path) {
        free(record->path);
        record->path = path;
    }
}

uint64_t procfs_kernel_text_start(void)
{
    AUTO_BUFFER text = {0};
    file_read(AT_FDCWD, "/proc/kallsyms", 32 << 10, &text);
    /* The first lines can be per-CPU data, which is at zero in any case. */
    for (struct cursor in = cursor_over(text.at, text.len); in.left;) {
        struct cursor line = cursor_until(&in, '\n');
        uint64_t address = cursor_number(&line, 16);
        if (cursor_accept(&line, " T ") || cursor_accept(&line, " t "))
            return address;
    }
    return 0;
}
