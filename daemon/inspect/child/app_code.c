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

int app_code_answer(int memory_fd, struct cursor question, struct buffer *reply)
{
    struct memory memory = {memory_fd};
    struct interpreter_place place;
    cursor_copy(&question, &place, sizeof(place));
    const struct runtime *runtime = runtime_by_number(place.number);
    if (!runtime)
        return -EINVAL;
    for (struct app_frame frame; question.left;) {
        cursor_copy(&question, &frame, sizeof(frame));
        CLEANUP(app_code_release) struct app_code code = {0};
        enum app_code_result result = runtime->name(&memory, &place, &frame, &code);
        buffer_add_value(reply, uint8_t, result);
        if (result != APP_CODE_NAMED)
            continue;
        add_name(reply, &code.function);
        add_name(reply, &code.file);
        buffer_add_value(reply, uint32_t, code.lines.len);
        buffer_add(reply, code.lines.at, code.lines.len * sizeof(*code.lines.at));
    }
    return 0;
}
