#include "runtime/app_code.h"

bool app_code_add_line(struct app_code *code, uint32_t position, int64_t line)
{
    if (code->lines.len >= APP_MAX_LINES - 1) {
        code->lines.len = APP_MAX_LINES - 1;
        line = 0;
    }
    struct app_line row = {position, line > 0 && line <= INT32_MAX ? line : 0};
    if (code->lines.len && vec_last(&code->lines)->position >= position)
        vec_last(&code->lines)->line = row.line;
    else if (!code->lines.len || vec_last(&code->lines)->line != row.line)
        vec_add(&code->lines, row);
    return line || code->lines.len < APP_MAX_LINES - 1;
}

void app_code_release(struct app_code *code)
{
    buffer_free(&code->function);
    buffer_free(&code->file);
    vec_free(&code->lines);
}
