#include "inspect/child/jitdump.h"

#include <sys/stat.h>

#include "base/cursor.h"
#include "base/intern.h"
#include "base/scope.h"
#include "demangle/demangle.h"
#include "inspect/answer.h"

enum { MAGIC = 0x4a695444, VERSION = 1, FILE_HEADER = 40, OTHER_CLOCK = 1 };
enum { LOAD, MOVE, LINES };
enum { RECORD_HEADER = 16, NAME_IN_LOAD = 56, LARGEST_RECORD = 1 << 30 };
enum { LONGEST_NAME = 1 << 16, USUAL_RECORD = 512, LARGEST_LINES = 4 << 20 };
enum { MOST_CODES = 1 << 20 }; /* beyond which the older half goes without names */

struct jitdump_code {
    uint64_t start, size, time;
    uint64_t index; /* by which a move names it */
    uint64_t name_hash;
    uint64_t load, lines; /* where those records are in the file; the latter may be 0 */
};

struct choice {
    const struct jitdump_code *code;
    bool is_doubtful;
};

/* Replaces the buffer's content with at most so many bytes of the file. */
static struct cursor read_at(int fd, uint64_t offset, size_t size, struct buffer *bytes)
{
    buffer_truncate(bytes, 0);
    ssize_t got = pread(fd, buffer_extend(bytes, size), size, (off_t)offset);
    buffer_truncate(bytes, MAX(got, 0));
    return cursor_over(bytes->at, bytes->len);
}

static void read_file_header(struct jitdump *dump, struct cursor in)
{
    uint32_t magic = cursor_u32(&in), version = cursor_u32(&in), size = cursor_u32(&in);
    cursor_take(&in, 20); /* the machine, the pid and the time */
    dump->has_other_clock = cursor_u64(&in) & OTHER_CLOCK;
    dump->is_damaged = magic != MAGIC || version > VERSION || size < FILE_HEADER;
    dump->parsed = size;
}

static void add_code(struct jitdump *dump, struct jitdump_code code)
{
    if (dump->codes.len == MOST_CODES) {
        dump->has_dropped = true;
        dump->codes.len /= 2;
        memmove(dump->codes.at, dump->codes.at + dump->codes.len, dump->codes.len * sizeof(code));
    }
    vec_add(&dump->codes, code);
}

static void take_load(struct jitdump *dump, struct cursor *in, uint64_t time, uint32_t record_size)
{
    cursor_take(in, 16); /* the pid, the tid, and an address that is the same as the next */
    struct jitdump_code code = {cursor_u64(in), .time = time, .load = dump->parsed};
    code.size = cursor_u64(in);
    code.index = cursor_u64(in);
    in->failed |= code.size >= record_size - NAME_IN_LOAD;
    struct cursor name = cursor_until(in, 0);
    code.name_hash = intern_hash((const char *)name.at, name.left);
    code.lines = dump->lines_for == code.start ? dump->lines : 0;
    dump->lines = 0;
    add_code(dump, code);
}

static void take_move(struct jitdump *dump, struct cursor *in, uint64_t time)
{
    cursor_take(in, 24); /* the pid, the tid, that address again, and the old one */
    uint64_t start = cursor_u64(in), size = cursor_u64(in), index = cursor_u64(in);
    for (size_t i = dump->codes.len; i--;) {
        struct jitdump_code code = dump->codes.at[i];
        if (code.index == index) {
            add_code(dump, (struct jitdump_code){start, size, time, index, code.name_hash,
                                                 code.load, code.lines});
            return;
        }
    }
}

/* False if the record has not been written whole yet. */
static bool take_record(struct jitdump *dump, struct cursor in, uint64_t bytes_left)
{
    uint32_t type = cursor_u32(&in), size = cursor_u32(&in);
    uint64_t time = cursor_u64(&in);
    dump->is_damaged = size < RECORD_HEADER || size > LARGEST_RECORD || type > UINT8_MAX;
    if (dump->is_damaged || size > bytes_left)
        return false;
    in.left = MIN(in.left, size - RECORD_HEADER);
    if (type == LOAD) {
        take_load(dump, &in, time, size);
    } else if (type == MOVE) {
        take_move(dump, &in, time);
    } else if (type == LINES) {
        dump->lines = dump->parsed;
        dump->lines_for = cursor_u64(&in);
    }
    dump->is_damaged = in.failed;
    dump->parsed += size;
    return true;
}

void jitdump_update(struct jitdump *dump, int fd)
{
    struct stat status = {0};
    fstat(fd, &status);
    uint64_t size = status.st_size;
    AUTO_BUFFER bytes = {0};
    dump->fd = fd;
    dump->is_damaged |= size < dump->parsed;
    if (!dump->parsed && !dump->is_damaged && size >= FILE_HEADER)
        read_file_header(dump, read_at(fd, 0, FILE_HEADER, &bytes));
    while (
        dump->parsed && !dump->is_damaged && dump->parsed + RECORD_HEADER <= size &&
        take_record(dump, read_at(fd, dump->parsed, USUAL_RECORD, &bytes), size - dump->parsed)) {
    }
}

static void consider(const struct jitdump *dump, const struct jitdump_code *code, uint64_t since,
                     uint64_t until, struct choice *choice)
{
    /* Code that is described only later takes that name, as it does when a tool attaches. */
    bool is_earlier = code->time <= since && !dump->has_other_clock;
    if (!choice->code || is_earlier)
        *choice = (struct choice){code, .is_doubtful = !is_earlier && dump->has_dropped};
    else if (code->time <= until || dump->has_other_clock)
        choice->is_doubtful |= code->name_hash != choice->code->name_hash;
}

/* Each row is an address, a line, a discriminator and a file, and holds up to the next. */
static uint32_t find_line(struct cursor in, uint64_t offset, const char **file)
{
    cursor_take(&in, RECORD_HEADER);
    uint64_t start = cursor_u64(&in), rows = cursor_u64(&in);
    uint32_t line = 0;
    for (const char *name = NULL; rows--;) {
        uint64_t address = cursor_u64(&in);
        uint32_t its_line = cursor_u32(&in);
        cursor_u32(&in);
        const char *its_name = cursor_string(&in);
        name = strcmp(its_name, "\xff") == 0 ? name : its_name; /* which means the same again */
        if (in.failed || (line && address - start > offset))
            break;
        line = its_line;
        *file = name;
    }
    return line;
}

/* What has been read for the code of the last address. */
struct details {
    const struct jitdump_code *code;
    char *name;
    struct buffer lines;
};

static void read_details(const struct jitdump *dump, const struct jitdump_code *code,
                         struct details *details)
{
    AUTO_BUFFER bytes = {0};
    struct cursor in = read_at(dump->fd, code->load + 4, 4, &bytes);
    uint64_t size = cursor_u32(&in) - NAME_IN_LOAD - code->size;
    read_at(dump->fd, code->load + NAME_IN_LOAD, MIN(size, LONGEST_NAME), &bytes);
    free(details->name);
    details->code = code;
    details->name = *buffer_text(&bytes) ? demangle_name(bytes.at, NULL) : NULL;
    in = read_at(dump->fd, code->lines + 4, code->lines ? 4 : 0, &bytes);
    size = cursor_u32(&in);
    read_at(dump->fd, code->lines, MIN(size, LARGEST_LINES), &details->lines);
}

void jitdump_answer(const struct jitdump *dump, uint64_t since, uint64_t until,
                    const uint64_t *addresses, size_t count, struct buffer *reply)
{
    AUTO_FREE struct choice *choices = mem_zeroed(count, sizeof(*choices));
    const struct {
        const uint64_t *at;
        size_t len;
    } sorted = {addresses, dump->is_damaged ? 0 : count};
    vec_each(code, &dump->codes)
        for (size_t i = vec_count_while(&sorted, address, *address < code->start);
             i < sorted.len && addresses[i] - code->start < code->size; i++)
            consider(dump, code, since, until, &choices[i]);

    buffer_add_string(reply, NULL);
    struct details details = {0};
    for (size_t i = 0; i < count; i++) {
        const struct jitdump_code *code = choices[i].is_doubtful ? NULL : choices[i].code;
        if (code && code != details.code)
            read_details(dump, code, &details);
        const char *name = code ? details.name : NULL, *file = NULL;
        uint32_t line = name ? find_line(cursor_over(details.lines.at, details.lines.len),
                                         addresses[i] - code->start, &file)
                             : 0;
        answer_address(reply, addresses[i], name ? "[jit]" : NULL, 1);
        answer_function(reply, name, file, line, 0);
    }
    free(details.name);
    buffer_free(&details.lines);
}

void jitdump_free(struct jitdump *dump)
{
    vec_free(&dump->codes);
    *dump = (struct jitdump){0};
}
