#include "inspect/child/decode_x86_64.h"

/*
 * What follows each opcode. m: ModRM. b, w, z: an immediate of 1, 2, or 2 or 4 bytes. B, Z: ModRM
 * and then b or z. v: 2, 4 or 8 bytes. g: ModRM, and an immediate if it is a test. x: not known.
 */
static const char one_byte[] = "mmmmbzxxmmmmbzxx"
                               "mmmmbzxxmmmmbzxx"
                               "mmmmbzxxmmmmbzxx"
                               "mmmmbzxxmmmmbzxx"
                               "xxxxxxxxxxxxxxxx"
                               "................"
                               "xxxmxxxxzZbB...."
                               "bbbbbbbbbbbbbbbb"
                               "BZxBmmmmmmmmmmmm"
                               "..........x....."
                               "xxxx....bz......"
                               "bbbbbbbbvvvvvvvv"
                               "BBw.xxBZx.xx.bxx"
                               "mmmmxxx.mmmmmmmm"
                               "bbbbxxxxzzxbxxxx"
                               "xxxx..gg......mm";
static const char two_byte[] = "mmmmx.xxxxx.xmxx"
                               "mmmmmmmmmmmmmmmm"
                               "xxxxxxxxmmmmmmmm"
                               "x.x.xxxxxxxxxxxx"
                               "mmmmmmmmmmmmmmmm"
                               "mmmmmmmmmmmmmmmm"
                               "mmmmmmmmmmmmmmmm"
                               "BBBBmmm.mmmmmmmm"
                               "zzzzzzzzzzzzzzzz"
                               "mmmmmmmmmmmmmmmm"
                               "xx.mBmxxxxxmBmmm"
                               "mmmmmmmmmmBmmmmm"
                               "mmBmBBBm........"
                               "mmmmmmmmmmmmmmmm"
                               "mmmmmmmmmmmmmmmm"
                               "mmmmmmmmmmmmmmmm";

static int64_t read_signed(struct cursor *code, unsigned size)
{
    return size == 1   ? (int8_t)cursor_u8(code)
           : size == 2 ? (int16_t)cursor_u16(code)
           : size == 4 ? (int32_t)cursor_u32(code)
           : size == 8 ? (int64_t)cursor_u64(code)
                       : 0;
}

static void read_modrm(struct cursor *code, unsigned rex, struct x86_instruction *instruction)
{
    unsigned modrm = cursor_u8(code), mode = modrm >> 6, base = modrm & 7;
    instruction->has_modrm = true;
    instruction->is_direct = mode == 3;
    instruction->reg = (modrm >> 3 & 7) | (rex & 4) << 1;
    if (mode != 3 && base == 4) {
        unsigned sib = cursor_u8(code);
        base = sib & 7;
        instruction->has_index = (sib >> 3 & 7) != 4 || (rex & 2);
    }
    bool has_no_base = mode == 0 && base == 5;
    instruction->has_index |= has_no_base;
    instruction->rm = base | (rex & 1) << 3;
    instruction->displacement = read_signed(code, mode == 1 ? 1 : mode == 2 || has_no_base ? 4 : 0);
}

/* Reads what comes between the prefixes and the opcode's last byte, and returns the map. */
static unsigned read_map(struct cursor *code, unsigned *byte, struct x86_instruction *instruction)
{
    unsigned map = 0;
    if (*byte == 0xc5 || *byte == 0xc4 || *byte == 0x62) {
        instruction->is_vector = true;
        unsigned first = cursor_u8(code);
        map = *byte == 0xc5 ? 1 : first & 7;
        cursor_take(code, *byte == 0xc5 ? 0 : *byte == 0xc4 ? 1 : 2);
    } else if (*byte == 0x0f) {
        map = cursor_accept(code, "\x38") ? 2 : cursor_accept(code, "\x3a") ? 3 : 1;
    }
    if (map)
        *byte = cursor_u8(code);
    return map;
}

bool x86_decode(struct cursor *code, struct x86_instruction *instruction)
{
    *instruction = (struct x86_instruction){0};
    unsigned byte, rex = 0, size = 4;
    while ((byte = cursor_u8(code)) &&
           strchr("\x26\x2e\x36\x3e\x64\x65\x66\x67\xf0\xf2\xf3", (int)byte))
        size = byte == 0x66 ? 2 : size;
    if ((byte & 0xf0) == 0x40) {
        rex = byte;
        byte = cursor_u8(code);
    }
    instruction->is_wide = rex & 8;
    size = instruction->is_wide ? 4 : size;
    unsigned map = read_map(code, &byte, instruction);
    instruction->opcode = map << 8 | byte;
    instruction->rm = (byte & 7) | (rex & 1) << 3;

    int form = map == 0   ? one_byte[byte]
               : map == 1 ? two_byte[byte]
               : map == 2 ? 'm'
               : map == 3 ? 'B'
                          : 'x';
    if (strchr("mBZg", form))
        read_modrm(code, rex, instruction);
    if (form == 'g' && (instruction->reg & 7) < 2)
        form = byte & 1 ? 'z' : 'b';
    instruction->immediate = read_signed(code, form == 'b' || form == 'B'            ? 1
                                               : form == 'w'                         ? 2
                                               : form == 'v' && instruction->is_wide ? 8
                                               : strchr("zZv", form)                 ? size
                                                                                     : 0);
    return form != 'x' && !code->failed;
}
