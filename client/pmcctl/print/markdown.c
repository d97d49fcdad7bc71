#include "pmcctl/print/markdown.h"

#include "base/buffer.h"
#include "base/name.h"

enum { WIDEST_NAME = 120 };

void markdown_print_code(FILE *stream, const char *text, bool is_in_table)
{
    AUTO_BUFFER fence = {0};
    do
        buffer_add_text(&fence, "`");
    while (strstr(text, fence.at));
    /* A space on both sides is dropped, and keeps a backtick in the text apart from the fence. */
    const char *space = fence.len > 1 || !*text ? " " : "";
    fprintf(stream, "%s%s", fence.at, space);
    for (; *text; text++)
        fprintf(stream, *text == '|' && is_in_table ? "\\%c" : "%c", *text);
    fprintf(stream, "%s%s", space, fence.at);
}

void markdown_print_grid(FILE *stream, const struct grid *grid)
{
    size_t width = grid->columns.len;
    for (size_t i = 0; width && i < grid->cells.len; i++) {
        fputs("| ", stream);
        if (i < width || grid->columns.at[i % width].to_right) {
            /* Two of them would strike through what lies between. */
            for (const char *at = grid->cells.at[i]; *at; at++)
                fprintf(stream, *at == '~' ? "\\%c" : "%c", *at);
        } else {
            AUTO_FREE char *shorter = name_shorten(grid->cells.at[i], WIDEST_NAME);
            markdown_print_code(stream, shorter, true);
        }
        fputs((i + 1) % width ? " " : " |\n", stream);
        if (i + 1 != width)
            continue;
        vec_each(column, &grid->columns)
            fputs(column->to_right ? "|--:" : "|---", stream);
        fputs("|\n", stream);
    }
}
