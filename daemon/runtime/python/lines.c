#include "runtime/python/lines.h"

/* 3.9: pairs of how far the position and then the line move. */
static void parse_steps(struct cursor table, int64_t line, struct app_code *code)
{
    for (uint32_t position = 0; app_code_add_line(code, position, line) && table.left >= 2;) {
        position += cursor_u8(&table);
        line += (int8_t)cursor_u8(&table);
    }
}

/* 3.10: pairs of a stretch's length, and of how far its line is from the one before. */
static void parse_stretches(struct cursor table, int64_t line, struct app_code *code)
{
    uint32_t position = 0;
    for (bool has_room = true; has_room && table.left >= 2;) {
        uint8_t length = cursor_u8(&table);
        int8_t step = (int8_t)cursor_u8(&table);
        line += step == INT8_MIN ? 0 : step;
        has_room = app_code_add_line(code, position, step == INT8_MIN ? 0 : line);
        position += length;
    }
    app_code_add_line(code, position, 0);
}

/* Six bits in each byte, lowest first; the lowest of all is the sign. */
static int64_t read_signed(struct cursor *in)
{
    enum { GOES_ON = 64 };
    uint64_t value = 0;
    uint8_t byte = GOES_ON;
    for (unsigned shift = 0; byte & GOES_ON && shift < 36; shift += 6) {
        byte = cursor_u8(in);
        value |= (uint64_t)(byte & (GOES_ON - 1)) << shift;
    }
    return value & 1 ? -(int64_t)(value >> 1) : (int64_t)(value >> 1);
}

/* From 3.11: entries that begin with their only byte whose top bit is set. That has their form. */
static void parse_locations(struct cursor table, int64_t line, struct app_code *code)
{
    enum { NEXT_LINES = 10, NO_COLUMNS = 13, LONG = 14, NOWHERE = 15 };
    uint32_t position = 0;
    for (bool has_room = true; has_room && table.left;) {
        uint8_t first = cursor_u8(&table), form = first >> 3 & 15;
        if (!(first & 0x80))
            continue;
        if (form == NO_COLUMNS || form == LONG)
            line += read_signed(&table);
        else if (form >= NEXT_LINES && form < NO_COLUMNS)
            line += form - NEXT_LINES;
        has_room = app_code_add_line(code, position, form == NOWHERE ? 0 : line);
        position += 2 * ((first & 7) + 1);
    }
    app_code_add_line(code, position, 0);
}

void python_lines_parse(unsigned minor, struct cursor table, int32_t first_line,
                        struct app_code *code)
{
    (minor <= 9    ? parse_steps
     : minor == 10 ? parse_stretches
                   : parse_locations)(table, first_line, code);
}
