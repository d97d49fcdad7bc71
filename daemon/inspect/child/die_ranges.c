#include "inspect/child/die_ranges.h"

#include "inspect/child/dwarf_bytes.h"

static void add_range(const struct range_lists *unit, code_ranges *ranges, uint64_t start,
                      uint64_t end)
{
    if (start < end && !dwarf_bytes_is_discarded(start, unit->address_size))
        vec_add(ranges, {start, end});
}

static void read_old_list(const struct range_lists *unit, struct cursor in, code_ranges *ranges)
{
    size_t size = unit->address_size;
    uint64_t base = unit->base_address, new_base_mark = size == 8 ? UINT64_MAX : UINT32_MAX;
    for (bool is_live = true; in.left;) {
        uint64_t start = dwarf_bytes_word(&in, size), end = dwarf_bytes_word(&in, size);
        if (!start && !end)
            return;
        if (start == new_base_mark) {
            base = end;
            /* Compilers also set it to 0, to go on with whole addresses. */
            is_live = !base || !dwarf_bytes_is_discarded(base, size);
        } else if (is_live) {
            add_range(unit, ranges, base + start, base + end);
        }
    }
}

static uint64_t read_address(const struct range_lists *unit, struct cursor *in, bool is_index)
{
    if (!is_index)
        return dwarf_bytes_word(in, unit->address_size);
    struct cursor table = unit->addresses;
    cursor_take_array(&table, dwarf_bytes_uleb(in), unit->address_size);
    return dwarf_bytes_word(&table, unit->address_size);
}

static void read_list(const struct range_lists *unit, struct cursor in, code_ranges *ranges)
{
    uint64_t base = unit->base_address, start;
    for (bool is_live = true;;) {
        uint8_t kind = cursor_u8(&in);
        switch (kind) {
        case DW_RLE_base_address:
        case DW_RLE_base_addressx:
            base = read_address(unit, &in, kind == DW_RLE_base_addressx);
            is_live = !dwarf_bytes_is_discarded(base, unit->address_size);
            break;
        case DW_RLE_offset_pair: {
            start = base + dwarf_bytes_uleb(&in);
            uint64_t end = base + dwarf_bytes_uleb(&in);
            if (is_live)
                add_range(unit, ranges, start, end);
            break;
        }
        case DW_RLE_start_end:
        case DW_RLE_startx_endx:
            start = read_address(unit, &in, kind == DW_RLE_startx_endx);
            add_range(unit, ranges, start, read_address(unit, &in, kind == DW_RLE_startx_endx));
            break;
        case DW_RLE_start_length:
        case DW_RLE_startx_length:
            start = read_address(unit, &in, kind == DW_RLE_startx_length);
            add_range(unit, ranges, start, start + dwarf_bytes_uleb(&in));
            break;
        default:
            return;
        }
    }
}

void die_ranges(Dwarf_Die *die, const struct range_lists *unit, code_ranges *ranges)
{
    ranges->len = 0;
    Dwarf_Attribute attribute;
    Dwarf_Addr start, end;
    if (!unit->address_size)
        return;
    if (!dwarf_attr(die, DW_AT_ranges, &attribute)) {
        if (dwarf_hasattr(die, DW_AT_high_pc) && dwarf_lowpc(die, &start) == 0 &&
            dwarf_highpc(die, &end) == 0)
            add_range(unit, ranges, start, end);
        return;
    }
    uint64_t offset = die_offset(die, DW_AT_ranges, UINT64_MAX);
    if (attribute.form == DW_FORM_rnglistx) {
        struct cursor table = dwarf_bytes_from(unit->lists, unit->index);
        cursor_take_array(&table, offset, unit->offset_size);
        offset = unit->index + dwarf_bytes_word(&table, unit->offset_size);
        if (table.failed)
            return;
    }
    (unit->version < 5 ? read_old_list : read_list)(unit, dwarf_bytes_from(unit->lists, offset),
                                                    ranges);
}
