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
static unsigned read_map(struct cursor *code, unsigned *byte, unsigned *rex,
                         struct x86_instruction *instruction)
{
    unsigned map = 0;
    if (*byte == 0xc5 || *byte == 0xc4 || *byte == 0x62) {
        instruction->is_vector = true;
        unsigned first = cursor_u8(code), last = *byte == 0xc5 ? first : cursor_u8(code);
        map = *byte == 0xc5 ? 1 : first & 7;
        *rex = ~first >> 5 & (*byte == 0xc5 ? 4 : 7);
        instruction->extra = ~last >> 3 & 15;
        instruction->has_f3 = (last & 3) == 2;
        cursor_take(code, *byte == 0x62);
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
           strchr("\x26\x2e\x36\x3e\x64\x65\x66\x67\xf0\xf2\xf3", (int)byte)) {
        size = byte == 0x66 ? 2 : size;
        instruction->has_f3 |= byte == 0xf3;
    }
    if ((byte & 0xf0) == 0x40) {
        rex = byte;
        byte = cursor_u8(code);
    }
    instruction->has_rex = rex;
    instruction->is_wide = rex & 8;
    size = instruction->is_wide ? 4 : size;
    unsigned map = read_map(code, &byte, &rex, instruction);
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

static bool among(unsigned value, unsigned first, unsigned last)
{
    return value >= first && value <= last;
}

enum x86_flow x86_flow(const struct x86_instruction *in)
{
    unsigned op = in->opcode, extension = in->reg & 7;
    if (among(op, 0x70, 0x7f) || among(op, 0xe0, 0xe3) || among(op, 0x180, 0x18f))
        return X86_BRANCHES;
    if (op == 0xe9 || op == 0xeb)
        return X86_JUMPS;
    if (op == 0xff && extension == 4)
        return X86_JUMPS_INDIRECTLY;
    if (op == 0xe8 || (op == 0xff && extension == 2))
        return X86_CALLS;
    if (op == 0xc2 || op == 0xc3)
        return X86_RETURNS;
    bool is_far = op == 0xff && (extension == 3 || extension == 5);
    return is_far || op == 0xcc || op == 0xf4 || op == 0x10b ? X86_STOPS : X86_GOES_ON;
}

bool x86_is_nop(const struct x86_instruction *in)
{
    return (in->opcode == 0x90 && in->rm == X86_RAX) || in->opcode == 0x11f;
}

/*
 * What each opcode writes. r: the register of ModRM. m: its other operand, or the opcode's own
 * register. x: both. R, M, X: a byte of the same. a: some of rax and rdx. s: some of those, rcx,
 * rsi and rdi. ?: it depends on more than the opcode.
 */
static const char one_byte_writes[] = "MmRraa..MmRraa.."
                                      "MmRraa..MmRraa.."
                                      "MmRraa..MmRraa.."
                                      "MmRraa.........."
                                      "................"
                                      "........mmmmmmmm"
                                      "...r.....r.r...."
                                      "................"
                                      "??.?..XxMmRrmr.m"
                                      "????????aa.....a"
                                      "....ssss..ssssss"
                                      "MMMMMMMMmmmmmmmm"
                                      "Mm....Mm.....s.."
                                      "MmMm...a.......a"
                                      "sss............."
                                      "......??......??";
static const char two_byte_writes[] = "msrr.?.........."
                                      "..............?."
                                      "............rr.."
                                      ".a.a............"
                                      "rrrrrrrrrrrrrrrr"
                                      "r..............."
                                      "................"
                                      "........rr....?."
                                      "................"
                                      "MMMMMMMMMMMMMMMM"
                                      "..?.mm.....mmm?r"
                                      "??rmrrrrr.?mrrrr"
                                      "Xx...r.?mmmmmmmm"
                                      ".......r........"
                                      "................"
                                      "................";

/* Without REX, the byte registers 4 to 7 are parts of the first four. */
static unsigned bit(const struct x86_instruction *in, unsigned number, bool is_byte)
{
    return 1U << (is_byte && !in->has_rex ? number & 3 : number);
}

static unsigned other_operand(const struct x86_instruction *in, bool is_byte)
{
    return in->has_modrm && !in->is_direct ? 0 : bit(in, in->rm, is_byte);
}

enum { RAX_AND_RDX = 1 << X86_RAX | 1 << X86_RDX };

static unsigned written_by_special_case(const struct x86_instruction *in)
{
    unsigned op = in->opcode, extension = in->reg & 7;
    switch (op) {
    case 0x80 ... 0x83:
        return extension == 7 ? 0 : other_operand(in, op == 0x80);
    case 0x90 ... 0x97:
        return x86_is_nop(in) ? 0 : 1 << X86_RAX | other_operand(in, false);
    case 0xf6 ... 0xf7:
        return extension < 2 ? 0 : extension < 4 ? other_operand(in, op == 0xf6) : RAX_AND_RDX;
    case 0xfe ... 0xff:
        return extension < 2 ? other_operand(in, op == 0xfe) : 0;
    case 0x105: /* syscall */
        return 1 << X86_RAX | 1 << X86_RCX | 1 << X86_R11;
    case 0x11e: /* rdssp */
    case 0x1ae: /* rdfsbase, rdgsbase */
        return in->has_f3 && extension < 2 ? other_operand(in, false) : 0;
    case 0x17e: /* movd */
        return in->has_f3 ? 0 : other_operand(in, false);
    case 0x1a2: /* cpuid */
        return RAX_AND_RDX | 1 << X86_RCX | 1 << X86_RBX;
    case 0x1ba: /* bt and its relatives */
        return extension > 4 ? other_operand(in, false) : 0;
    case 0x1b0 ... 0x1b1: /* cmpxchg */
    case 0x1c7:
        return RAX_AND_RDX | other_operand(in, op == 0x1b0);
    case 0x2f3: /* blsr and its relatives */
        return 1U << in->extra;
    case 0x2f6: /* mulx, adcx, adox */
        return 1U << in->reg | (in->is_vector ? 1U << in->extra : 0);
    case 0x2f0 ... 0x2f2:
    case 0x2f5:
    case 0x2f7:
    case 0x3f0:
        return 1U << in->reg;
    case 0x314 ... 0x317: /* pextr */
        return other_operand(in, false);
    case 0x360 ... 0x363: /* pcmpistri and its relatives */
        return 1 << X86_RCX;
    default:
        return 0;
    }
}

unsigned x86_written(const struct x86_instruction *in)
{
    unsigned op = in->opcode;
    int form = op < 0x100 ? one_byte_writes[op] : op < 0x200 ? two_byte_writes[op & 0xff] : '?';
    /* With VEX, these work on mask registers instead. */
    if (in->is_vector && (among(op, 0x140, 0x14f) || among(op, 0x190, 0x19f)))
        form = op == 0x193 ? 'r' : '.';
    switch (form) {
    case 'r':
    case 'R':
        return bit(in, in->reg, form == 'R');
    case 'm':
    case 'M':
        return other_operand(in, form == 'M');
    case 'x':
    case 'X':
        return bit(in, in->reg, form == 'X') | other_operand(in, form == 'X');
    case 'a':
        return RAX_AND_RDX;
    case 's':
        return RAX_AND_RDX | 1 << X86_RCX | 1 << X86_RSI | 1 << X86_RDI;
    case '?':
        return written_by_special_case(in);
    default:
        return 0;
    }
}
