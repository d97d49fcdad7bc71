#include "inspect/child/app_code.h"

#include <errno.h>

#include "base/name.h"
#include "inspect/protocol.h"
#include "runtime/runtime.h"

static void add_name(struct buffer *reply, const struct buffer *name)
{
    AUTO_FREE char *bounded = name_bound(buffer_text(name));
    buffer_add_string(reply, bounded);
}

struct answer {
    struct memory memory;
    struct interpreter_place place;
    const struct runtime *runtime;
    struct buffer *reply;
    VEC(struct compiled_header) given;
};

static void add_function(struct answer *answer, const struct app_frame *frame)
{
    struct buffer *reply = answer->reply;
    CLEANUP(app_code_release) struct app_code code = {0};
    enum app_code_result result =
        answer->runtime->name(&answer->memory, &answer->place, frame, &code);
    buffer_add_value(reply, uint8_t, result);
    if (result != APP_CODE_NAMED)
        return;
    add_name(reply, &code.function);
    add_name(reply, &code.file);
    buffer_add_value(reply, uint8_t, code.is_hidden);
    buffer_add_value(reply, uint64_t, code.start);
    buffer_add_value(reply, uint64_t, code.end);
    buffer_add_value(reply, uint32_t, code.lines.len);
    buffer_add(reply, code.lines.at, code.lines.len * sizeof(*code.lines.at));
}

static void add_compiled(struct answer *answer, const struct app_frame *frame)
{
    CLEANUP(compiled_release) struct compiled_code code = {0};
    enum app_code_result result = APP_CODE_FOREIGN;
    vec_each(given, &answer->given)
        if (frame->code >= given->start && frame->code < given->end)
            result = APP_CODE_REPEATED;
    if (result != APP_CODE_REPEATED && answer->runtime->read_code)
        result = answer->runtime->read_code(&answer->memory, &answer->place, frame, &code);
    buffer_add_value(answer->reply, uint8_t, result);
    if (result != APP_CODE_NAMED)
        return;
    compiled_write(&code, answer->reply);
    vec_add(&answer->given, code.header);
}

static void read_status(struct answer *answer, struct app_status *status)
{
    uint8_t byte;
    if (answer->runtime->read_status)
        answer->runtime->read_status(&answer->memory, &answer->place, status);
    /* The memory of a process that has ended reads as zeros. */
    status->is_readable =
        !answer->runtime->step || memory_read(&answer->memory, &byte, 1, answer->place.root);
}

int app_code_answer(int memory_fd, struct cursor question, struct buffer *reply)
{
    struct answer answer = {{memory_fd, cursor_u64(&question)}, .reply = reply};
    cursor_copy(&question, &answer.place, sizeof(answer.place));
    if (!(answer.runtime = runtime_by_number(answer.place.number)))
        return -EINVAL;
    struct app_status before_and_after[2];
    memset(before_and_after, 0, sizeof(before_and_after));
    size_t start = reply->len;
    buffer_extend(reply, sizeof(before_and_after));

    read_status(&answer, &before_and_after[0]);
    /* An interpreter's code is freed at any moment, so all of that is read afresh. */
    static struct memory_cache cache;
    memset(cache.tags, 0, sizeof(cache.tags));
    answer.memory.cache = answer.runtime->step ? &cache : NULL;
    for (struct app_frame frame; question.left;) {
        cursor_copy(&question, &frame, sizeof(frame));
        if (frame.kind == APP_COMPILED)
            add_compiled(&answer, &frame);
        else if (frame.kind != APP_EPOCHS)
            add_function(&answer, &frame);
    }
    answer.memory.cache = NULL;
    read_status(&answer, &before_and_after[1]);
    memcpy(reply->at + start, before_and_after, sizeof(before_and_after));
    vec_free(&answer.given);
    return 0;
}
