/* The text of /proc: as any bytes at all, and as the kernel writes it around a hostile name. */
#include "format/service.h"
#include "fuzz/support.h"
#include "system/procfs.h"
#include "system/script.h"

static void parse_as_everything(struct cursor text)
{
    struct proc_stat stat;
    if (procfs_parse_stat(text, &stat)) {
        require(memchr(stat.comm, 0, sizeof(stat.comm)));
        procfs_start_time(&stat); /* must not overflow */
    }
    struct proc_status status;
    require(!procfs_parse_status(text, &status) || status.pid);
    AUTO_FREE char *cgroup = procfs_parse_cgroup(text);
    require(!cgroup ||
            (!strchr(cgroup, '\n') && memmem(text.at, text.left, cgroup, strlen(cgroup))));

    struct map_record record;
    for (size_t left = text.left; procfs_next_code(&text, &record); left = text.left) {
        require(text.left < left && strlen(record.path) < left);
        procfs_trim_deleted(record.path);
        free(record.path);
    }
    require(!text.left);
}

static void check_name_in_stat(const char *name)
{
    AUTO_FREE char *comm = mem_strndup(name, strnlen(name, COMM_SIZE - 1));
    AUTO_FREE char *text =
        mem_printf("7 (%s) S 41 0 0 0 -1 0 0 0 0 0 3 4 0 0 20 0 2 0 99 0\n", name);
    struct proc_stat stat;
    require(procfs_parse_stat(cursor_over(text, strlen(text)), &stat));
    require(strcmp(stat.comm, comm) == 0 && stat.state == 'S' && stat.parent_pid == 41);
    require(stat.cpu_ticks == 7 && stat.threads == 2 && stat.start_ticks == 99);
}

static void check_name_in_maps(const char *name)
{
    AUTO_BUFFER text = {0};
    buffer_add_text(&text, "1000-2000 r-xp 00003000 fe:01 5    /");
    for (const char *at = name; *at; at++)
        buffer_add(&text, *at == '\n' ? "\\012" : at, *at == '\n' ? 4 : 1);
    buffer_add_text(&text, "\n");

    struct cursor in = cursor_over(text.at, text.len);
    struct map_record record;
    require(procfs_next_code(&in, &record) && !in.left);
    AUTO_FREE char *path = record.path;
    require(record.start == 0x1000 && record.end == 0x2000 && record.offset == 0x3000);
    /* The kernel does not escape a backslash, so such a name cannot be told from a newline. */
    require(record.inode == 5 && (strcmp(path + 1, name) == 0 || strstr(name, "\\012")));
}

static void check_script(struct cursor command_line)
{
    static const char *const programs[] = {"python3", "ruby", "perl", "php", "node", "sh", "java"};
    for (size_t i = 0; i < LENGTH(programs); i++) {
        AUTO_BUFFER words = {0};
        buffer_add_string(&words, programs[i]);
        buffer_add(&words, command_line.at, command_line.left);
        AUTO_FREE char *script = script_find(programs[i], cursor_over(words.at, words.len));
        require(!script || (*script && !strchr(script, '/') &&
                            memmem(command_line.at, command_line.left, script, strlen(script))));
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    parse_as_everything(cursor_over(data, size));
    AUTO_FREE char *name = mem_strndup((const char *)data, strnlen((const char *)data, size));
    check_name_in_stat(name);
    check_name_in_maps(name);
    check_script(cursor_over(data, size));
    free(service_unit(name));
    free(service_short_container_id(name));
    return 0;
}
