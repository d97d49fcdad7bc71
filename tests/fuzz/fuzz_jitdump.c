/* A jitdump, read as it grows, and the answers that it gives. */
#include <sys/mman.h>

#include "base/file.h"
#include "fuzz/support.h"
#include "inspect/child/jitdump.h"

enum { ADDRESSES = 6 };

static void add_record(struct cursor *in, struct buffer *file, uint64_t time)
{
    AUTO_BUFFER body = {0};
    unsigned type = choose(in, 4);
    uint64_t start = choose_number(in, 32), size = choose_number(in, 16), index = choose(in, 4);
    if (type == 0) {
        buffer_add(&body, (uint64_t[]){0, start, start, size, index}, 5 * sizeof(uint64_t));
        choose_string(in, 8, &body);
        buffer_add(&body, (char[16]){0}, size % 16);
    } else if (type == 1) {
        buffer_add(&body, (uint64_t[]){0, 0, 0, start, size, index}, 6 * sizeof(uint64_t));
    } else {
        buffer_add(&body, (uint64_t[]){start, choose_number(in, 3)}, 2 * sizeof(uint64_t));
        for (unsigned rows = choose(in, 3); rows; rows--) {
            buffer_add(&body, (uint64_t[]){start + choose(in, 8), choose(in, 9)}, 16);
            choose_string(in, 2, &body);
        }
    }
    buffer_add(file, (uint32_t[]){type, 16 + body.len}, 2 * sizeof(uint32_t));
    buffer_add_value(file, uint64_t, time);
    buffer_add(file, body.at, body.len);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct cursor in = cursor_over(data, size);
    AUTO_BUFFER file = {0}, bytes = {0};
    buffer_add(&file, (uint32_t[10]){0x4a695444, 1, 40, [8] = choose(&in, 2)}, 40);
    for (unsigned time = 0, count = choose(&in, 12); time < count; time++)
        add_record(&in, &file, time);
    damage(&in, &file);

    AUTO_CLOSE int fd = memfd_create("dump", MFD_CLOEXEC);
    CLEANUP(jitdump_free) struct jitdump dump = {0};
    size_t first = file.len ? cursor_u16(&in) % file.len : 0;
    require(file_write_all(fd, buffer_text(&file), first) == 0);
    jitdump_update(&dump, fd);
    require(file_write_all(fd, buffer_text(&file) + first, file.len - first) == 0);
    jitdump_update(&dump, fd);

    uint64_t since = choose(&in, 12), addresses[ADDRESSES];
    for (size_t i = 0; i < ADDRESSES; i++)
        addresses[i] = (i ? addresses[i - 1] : 0) + choose(&in, 12);
    jitdump_answer(&dump, since, since + choose(&in, 4), addresses, ADDRESSES, &bytes);
    struct cursor reply = cursor_over(bytes.at, bytes.len);
    cursor_string(&reply); /* build ID */
    for (size_t i = 0; i < ADDRESSES; i++)
        require(!*read_answer(&reply, addresses[i]) || !dump.is_damaged);
    require(!reply.failed && !reply.left);
    return 0;
}
