#include "inspect/child/main.h"

#include <malloc.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/file.h"
#include "inspect/child/app_code.h"
#include "inspect/child/cfi.h"
#include "inspect/child/debug_file.h"
#include "inspect/child/jitdump.h"
#include "inspect/child/kallsyms.h"
#include "inspect/child/names.h"
#include "inspect/child/perf_map.h"
#include "inspect/child/probe_sites.h"
#include "inspect/child/runtime_file.h"
#include "inspect/child/sandbox.h"
#include "inspect/child/thread_copy.h"
#include "inspect/protocol.h"

enum {
    MAX_OPEN_FILES = 128,
    COMFORTABLE_HEAP = 1 << 30,
    CPU_SECONDS_PER_REQUEST = 120,
    SMALL_HEAP = 24 << 20
};
static const int64_t tidying_interval = 5 * SECOND, long_unused = 30 * SECOND;

struct open_file {
    uint64_t serial;
    int64_t last_use;
    struct binary *binary;
    struct perf_map map;
    struct jitdump dump;
};

struct state {
    struct open_file files[MAX_OPEN_FILES];
    int64_t tidied;
    struct kallsyms kernel;
    struct inspect_request request;
    uint64_t offsets[INSPECT_MAX_OFFSETS];
};

/* Reads a request, and sets `fd` to its descriptor or -1. */
static bool receive(struct state *state, int *fd)
{
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(sizeof(int))];
    } control;
    struct iovec part = {&state->request, sizeof(state->request)};
    struct msghdr message = {.msg_iov = &part,
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof(control)};
    if (recvmsg(INSPECT_SOCKET, &message, MSG_WAITALL) != sizeof(state->request) ||
        state->request.count > INSPECT_MAX_OFFSETS)
        return false;
    if (CMSG_FIRSTHDR(&message))
        memcpy(fd, control.bytes + CMSG_LEN(0), sizeof(*fd));
    size_t size = state->request.count * sizeof(*state->offsets);
    return !size || recv(INSPECT_SOCKET, state->offsets, size, MSG_WAITALL) == (ssize_t)size;
}

/* The module's slot, or else the one that has gone unused the longest. */
static struct open_file *find_slot(struct state *state)
{
    struct open_file *oldest = state->files;
    for (struct open_file *file = state->files; file < state->files + MAX_OPEN_FILES; file++) {
        if (file->serial == state->request.serial)
            return file;
        if (file->last_use < oldest->last_use)
            oldest = file;
    }
    return oldest;
}

static void close_file(struct open_file *file)
{
    binary_free(file->binary);
    perf_map_free(&file->map);
    jitdump_free(&file->dump);
    *file = (struct open_file){0};
}

/* Leaves room for the next file, so that it is not blamed for what the others use. */
static void make_room(struct state *state)
{
    struct mallinfo2 heap = mallinfo2();
    for (size_t i = 0; i < MAX_OPEN_FILES && heap.uordblks + heap.hblkhd > COMFORTABLE_HEAP; i++)
        close_file(&state->files[i]);
}

/* A daemon that is always on meets many programs once, and must not keep them all at hand. */
static void tidy(struct state *state)
{
    int64_t now = clock_monotonic();
    if (now - state->tidied < tidying_interval)
        return;
    struct mallinfo2 heap = mallinfo2();
    bool has_closed = false;
    for (struct open_file *file = state->files; file < state->files + MAX_OPEN_FILES; file++) {
        if (file->binary && heap.uordblks + heap.hblkhd > SMALL_HEAP &&
            now - file->last_use > long_unused) {
            close_file(file);
            has_closed = true;
        } else if (file->binary && file->last_use >= state->tidied) {
            elf_file_drop_pages(file->binary->file);
            elf_file_drop_pages(file->binary->debug);
        }
    }
    if (has_closed)
        malloc_trim(0);
    state->tidied = now;
}

static int answer_for_binary(const struct state *state, struct binary *binary, struct buffer *reply)
{
    const struct inspect_request *request = &state->request;
    if (request->verb == INSPECT_RUNTIME) {
        runtime_file_answer(binary, reply);
        return 0;
    }
    if (request->verb == INSPECT_PROBE)
        return probe_sites_answer(binary, request, state->offsets, reply);
    if (request->verb == INSPECT_NAMES) {
        if (request->count && debug_file_ask(binary, request, state->offsets, reply))
            return INSPECT_NEED_DEBUG_FILE;
        names_answer(binary, state->offsets, request->count, reply);
        return 0;
    }
    size_t start = reply->len;
    binary->lacks_cfi = false;
    for (size_t i = 0; i < request->count; i++)
        cfi_add_block(binary, state->offsets[i], reply);
    /* A debug file may have .debug_frame, or at least the symbols that say where functions start.
     */
    AUTO_BUFFER need = {0};
    if (!binary->lacks_cfi || !debug_file_is_missing(binary))
        return 0;
    if (!debug_file_ask(binary, request, state->offsets, &need))
        return INSPECT_PROVISIONAL;
    buffer_truncate(reply, start);
    buffer_add(reply, need.at, need.len);
    return INSPECT_NEED_DEBUG_FILE;
}

static int answer(struct state *state, int *fd, struct buffer *reply)
{
    const struct inspect_request *request = &state->request;
    struct cursor question = cursor_over(state->offsets, request->count * sizeof(*state->offsets));
    if (request->verb == INSPECT_APP_CODE)
        return app_code_answer(*fd, question, reply);
    if (request->verb == INSPECT_THREAD)
        return thread_copy_answer(*fd, question, reply);
    if (request->name_source == NAMES_IN_KALLSYMS)
        return kallsyms_answer(&state->kernel, request, *fd, state->offsets, reply);

    struct open_file *file = find_slot(state);
    if (request->verb == INSPECT_OFFER)
        return file->serial == request->serial && file->binary &&
               debug_file_offer(file->binary, take_fd(fd));
    if (file->serial != request->serial) {
        if (request->name_source == NAMES_IN_ELF && *fd < 0)
            return INSPECT_NEED_FILE;
        close_file(file);
        make_room(state);
        if (request->name_source == NAMES_IN_ELF)
            TRY(binary_open(take_fd(fd), &file->binary));
        file->serial = request->serial;
    }
    file->last_use = clock_monotonic();
    if (file->binary)
        return answer_for_binary(state, file->binary, reply);
    if (request->name_source == NAMES_IN_JITDUMP) {
        jitdump_update(&file->dump, *fd);
        jitdump_answer(&file->dump, request->certain, request->possible, state->offsets,
                       request->count, reply);
        return file->dump.is_damaged ? INSPECT_DAMAGED : 0;
    }
    perf_map_update(&file->map, *fd);
    perf_map_answer(&file->map, request->certain, request->possible, state->offsets, request->count,
                    reply);
    return 0;
}

static bool serve_one(struct state *state)
{
    AUTO_CLOSE int fd = -1;
    if (!receive(state, &fd))
        return false;
    if (state->request.verb == INSPECT_FORGET) {
        struct open_file *file = find_slot(state);
        if (file->serial == state->request.serial) {
            close_file(file);
            malloc_trim(0);
        }
        return true;
    }
    sandbox_allow_cpu(CPU_SECONDS_PER_REQUEST);
    AUTO_BUFFER reply = {0};
    struct inspect_reply header = {0};
    buffer_extend(&reply, sizeof(header));
    header.status = answer(state, &fd, &reply);
    if (reply.len - sizeof(header) > INSPECT_MAX_REPLY) {
        header.status = -EMSGSIZE;
        buffer_truncate(&reply, sizeof(header));
    }
    header.size = reply.len - sizeof(header);
    memcpy(reply.at, &header, sizeof(header));
    bool is_sent = file_write_all(INSPECT_SOCKET, reply.at, reply.len) == 0;
    tidy(state);
    return is_sent;
}

void inspector_main(void)
{
    static struct state state;
    prctl(PR_SET_NAME, "pmcd-inspect");
    if (sandbox_enter() < 0)
        _exit(1);
    elf_version(EV_CURRENT);
    while (serve_one(&state)) {
    }
    _exit(0);
}
