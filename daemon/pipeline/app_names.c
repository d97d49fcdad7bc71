#include "pipeline/app_names.h"

#include "base/backoff.h"
#include "base/clock.h"
#include "runtime/runtime.h"

/* Beyond the first, a process that has more than its own share must make room itself. */
enum { MAX_BYTES = 32 << 20, OWN_BYTES = 256 << 10, MAX_BYTES_IN_ALL = 64 << 20 };
enum { MAX_WANTED = 2 * 8192, BYTES_OF_MODULE = 256 };

struct app_name {
    enum { WANTED, NAMED, FREED, UNREADABLE } state;
    int64_t failed;          /* when */
    struct module *function; /* a reference */
    VEC(struct app_line) lines;
};

struct app_names {
    struct app_functions *functions;
    struct interpreter_place place;
    struct map known; /* by fingerprint */
    size_t bytes;
    VEC(struct app_frame) wanted;
    struct backoff backoff; /* after an inspector has crashed or hung */
    bool is_asking, is_abandoned;
};

struct question {
    struct memory_question memory;
    struct app_names *names;
    int64_t sent;
};

struct app_names *app_names_new(struct app_functions *functions,
                                const struct interpreter_place *place)
{
    struct app_names *names = NEW(struct app_names);
    *names = (struct app_names){functions, *place};
    return names;
}

static void charge(struct app_names *names, size_t bytes)
{
    names->bytes += bytes;
    names->functions->cached_bytes += bytes;
}

static void forget_all(struct app_names *names)
{
    map_each(slot, &names->known) {
        struct app_name *name = slot->pointer;
        module_unref(name->function);
        vec_free(&name->lines);
        free(name);
    }
    map_free(&names->known);
    vec_free(&names->wanted);
    charge(names, -names->bytes);
}

void app_names_free(struct app_names *names)
{
    if (!names)
        return;
    forget_all(names);
    names->is_abandoned = true;
    if (!names->is_asking)
        free(names);
}

static struct module *get_function(const struct app_names *names, const char *file,
                                   const char *name)
{
    return app_functions_get(names->functions, runtime_by_number(names->place.number)->language,
                             file, name);
}

static uint32_t line_at(const struct app_name *name, uint32_t position)
{
    if (name->function->kind != MODULE_APP_FUNCTION)
        return 0;
    if (!name->lines.len)
        return MIN(position, INT32_MAX);
    size_t begun = vec_count_while(&name->lines, row, row->position <= position);
    return begun ? name->lines.at[begun - 1].line : 0;
}

static struct app_name *want(struct app_names *names, const struct app_frame *frame,
                             struct app_name *name)
{
    if (names->wanted.len >= MAX_WANTED || backoff_is_pausing(&names->backoff))
        return name;
    if (!name) {
        if (names->functions->cached_bytes >
            (names->bytes < OWN_BYTES ? MAX_BYTES_IN_ALL : MAX_BYTES))
            forget_all(names);
        map_put_pointer(&names->known, frame->fingerprint, 0, name = NEW(struct app_name));
        charge(names, sizeof(*name) + 2 * sizeof(struct map_slot));
    }
    name->state = WANTED;
    vec_add(&names->wanted, *frame);
    return name;
}

enum app_lookup app_names_find(struct app_names *names, const struct app_frame *frame, int64_t time,
                               struct code_address *at)
{
    struct app_name *name = map_get_pointer(&names->known, frame->fingerprint, 0);
    if (name && name->state == NAMED) {
        *at = (struct code_address){name->function, line_at(name, frame->position)};
        return APP_NAME_FOUND;
    }
    /* A sample from after a failure shows that such code is there again. */
    if (!name || (name->state != WANTED && time > name->failed))
        name = want(names, frame, name);
    bool is_freed = name && name->state == FREED;
    *at = (struct code_address){
        get_function(names, "", is_freed ? "[freed code]" : "[unreadable code]"), 0};
    return name && name->state == WANTED ? APP_NAME_AWAITED : APP_NAME_MISSING;
}

static const char *read_name(struct cursor *reply)
{
    const char *name = cursor_string(reply);
    reply->failed |= strlen(name) > INSPECT_MAX_NAME;
    return name;
}

static void take_one(struct app_names *names, struct app_name *name, struct cursor *reply)
{
    uint8_t result = cursor_u8(reply);
    const char *function = "", *file = "";
    struct cursor lines = {0};
    if (result == APP_CODE_NAMED) {
        function = read_name(reply);
        file = read_name(reply);
        size_t size = cursor_u32(reply) * sizeof(struct app_line);
        lines = cursor_over(cursor_take(reply, size), size);
        reply->failed |= size > APP_MAX_LINES * sizeof(struct app_line);
    }
    if (!name || name->state != WANTED)
        return;
    if (reply->failed || result != APP_CODE_NAMED) {
        name->state = result == APP_CODE_FREED ? FREED : UNREADABLE;
        name->failed = clock_monotonic();
        return;
    }
    name->state = NAMED;
    name->function = module_ref(get_function(names, file, *function ? function : "[no name]"));
    charge(names, BYTES_OF_MODULE + strlen(file) + strlen(function) + lines.left);
    name->lines.len = name->lines.cap = lines.left / sizeof(struct app_line);
    name->lines.at = lines.left ? mem_copy(lines.at, lines.left) : NULL;
}

void app_names_take(struct app_names *names, const struct app_frame *frames, size_t count,
                    struct cursor reply)
{
    for (size_t i = 0; i < count; i++)
        take_one(names, map_get_pointer(&names->known, frames[i].fingerprint, 0), &reply);
    names->functions->has_new_names = true;
}

static void give_up(struct app_names *names)
{
    app_names_take(names, names->wanted.at, names->wanted.len, cursor_over(NULL, 0));
    names->wanted.len = 0;
}

static void take_answer(void *argument)
{
    AUTO_FREE struct question *question = argument;
    struct memory_question *memory = &question->memory;
    struct app_names *names = question->names;
    names->is_asking = false;
    app_names_take(names, memory->asked.frames, memory->frames,
                   cursor_over(memory->reply.at, memory->result == 0 ? memory->reply.len : 0));
    buffer_free(&memory->reply);
    /* So that it holds up the other processes of its user only now and then. */
    if (memory->result == -EPIPE || memory->result == -ETIMEDOUT) {
        backoff_fail(&names->backoff, question->sent, clock_monotonic());
        give_up(names);
    }
    if (names->is_abandoned)
        app_names_free(names);
}

bool app_names_has_question(const struct app_names *names)
{
    return names->wanted.len && !names->is_asking;
}

bool app_names_is_busy(const struct app_names *names)
{
    return names->wanted.len || names->is_asking;
}

void app_names_ask(struct app_names *names, struct memory_inspectors *inspectors, int fd,
                   struct proc_owner owner)
{
    if (fd < 0) {
        give_up(names);
        return;
    }
    /* The latest first, since those are the likeliest to be there still. */
    size_t count = MIN(names->wanted.len, INSPECT_MAX_APP_FRAMES);
    struct question *question = NEW(struct question);
    *question = (struct question){
        {fd, owner, {names->place}, count, take_answer}, names, clock_monotonic()};
    memcpy(question->memory.asked.frames, names->wanted.at + names->wanted.len - count,
           count * sizeof(struct app_frame));
    if (!memory_inspectors_ask(inspectors, &question->memory)) {
        close(fd);
        free(question);
        return;
    }
    names->wanted.len -= count;
    names->is_asking = true;
}
