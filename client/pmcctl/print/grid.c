#include "pmcctl/print/grid.h"

#include <stdarg.h>
#include <sys/ioctl.h>

#include "base/intern.h"
#include "base/name.h"
#include "base/text.h"

/* One long cell should not push every other row's columns off the screen. */
enum { WIDEST_PADDING = 60, NARROWEST_NAME = 24 };

size_t screen_width(size_t otherwise)
{
    struct winsize size;
    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col)
        return size.ws_col;
    long columns = strtol(getenv("COLUMNS") ?: "", NULL, 10);
    return columns > 0 ? (size_t)columns : otherwise;
}

void grid_take(struct grid *grid, char *text)
{
    struct grid_column *column = &grid->columns.at[grid->cells.len % grid->columns.len];
    column->width = MAX(column->width, MIN(text_width(text), WIDEST_PADDING));
    vec_add(&grid->cells, text);
}

__attribute__((format(printf, 1, 0))) static char *format_clean(const char *format,
                                                                va_list arguments)
{
    AUTO_FREE char *text = NULL;
    if (vasprintf(&text, format, arguments) < 0)
        text = NULL;
    return text_clean(text ?: "");
}

void grid_add(struct grid *grid, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    grid_take(grid, format_clean(format, arguments));
    va_end(arguments);
}

void print_line(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    AUTO_FREE char *line = format_clean(format, arguments);
    va_end(arguments);
    puts(line);
}

void grid_add_share(struct grid *grid, int64_t part, uint64_t whole)
{
    grid_add(grid, "%.1f%%", whole ? 100.0 * (double)part / (double)whole : 0.0);
}

void grid_add_column(struct grid *grid, const char *heading, bool to_right)
{
    vec_add(&grid->columns, {0, to_right});
    grid_add(grid, "%s", heading);
}

void grid_add_columns(struct grid *grid, const char *headings)
{
    AUTO_FREE char *copy = mem_strdup(headings);
    for (char *rest = copy, *heading; (heading = strsep(&rest, " "));)
        grid_add_column(grid, heading + (*heading == '>'), *heading == '>');
}

/* For the names in the last column, where all others keep to their widths. */
static size_t room_for_names(const struct grid *grid)
{
    size_t used = 0;
    for (size_t i = 0; i + 1 < grid->columns.len; i++)
        used += grid->columns.at[i].width + strlen("  ");
    return MAX(grid->width - MIN(grid->width, used), NARROWEST_NAME);
}

/* Notes the cells of the last column that would look like another name once shortened. */
static void find_lookalikes(const struct grid *grid, struct map *lookalikes)
{
    AUTO_INTERN shown = {0};
    AUTO_MAP first = {0};
    size_t room = room_for_names(grid), step = grid->columns.len;
    for (size_t i = 2 * step - 1; i < grid->cells.len; i += step) {
        AUTO_FREE char *shorter = name_shorten(grid->cells.at[i], room);
        uint32_t number = intern_text(&shown, shorter);
        size_t earlier = map_get(&first, number, 0);
        if (!earlier) {
            map_put(&first, number, 0, i);
        } else if (strcmp(grid->cells.at[earlier], grid->cells.at[i]) != 0) {
            map_put(lookalikes, earlier, 0, 1);
            map_put(lookalikes, i, 0, 1);
        }
    }
}

void grid_print(const struct grid *grid, FILE *stream)
{
    if (!grid->columns.len)
        return;
    const char *no_color = getenv("NO_COLOR");
    bool bold =
        isatty(fileno(stream)) && !(no_color && *no_color) && !text_equal(getenv("TERM"), "dumb");
    AUTO_MAP lookalikes = {0};
    if (grid->width)
        find_lookalikes(grid, &lookalikes);
    AUTO_BUFFER line = {0};
    for (size_t i = grid->skips_headings ? grid->columns.len : 0; i < grid->cells.len; i++) {
        const struct grid_column *column = &grid->columns.at[i % grid->columns.len];
        size_t room = grid->width - MIN(grid->width, text_width(buffer_text(&line)));
        char *(*shorten)(const char *, size_t) =
            map_get(&lookalikes, i, 0) ? name_shorten_distinct : name_shorten;
        AUTO_FREE char *shorter = grid->width && column == vec_last(&grid->columns)
                                      ? shorten(grid->cells.at[i], MAX(room, NARROWEST_NAME))
                                      : NULL;
        const char *cell = shorter ?: grid->cells.at[i];
        int padding = (int)(column->width - MIN(column->width, text_width(cell)));
        buffer_printf(&line, "%*s%s%*s  ", column->to_right ? padding : 0, "", cell,
                      column->to_right ? 0 : padding, "");
        if (column != vec_last(&grid->columns))
            continue;
        while (line.len && line.at[line.len - 1] == ' ')
            buffer_truncate(&line, line.len - 1);
        fprintf(stream, bold && i < grid->columns.len ? "\033[1m%s\033[0m\n" : "%s\n", line.at);
        buffer_truncate(&line, 0);
    }
}

void grid_release(struct grid *grid)
{
    vec_each(cell, &grid->cells)
        free(*cell);
    vec_free(&grid->cells);
    vec_free(&grid->columns);
}
