/*
 * On arm64 the vDSO and all PLTs lack CFI, and the frame pointer is no
 * substitute: where a function has no frame record it skips the caller, and it never gives sp.
 * So we follow the code to a return, noting how sp moves and from where registers are reloaded.
 */
#include "inspect/child/binary.h"
#include "inspect/child/code.h"

enum { FIRST_PRESERVED = 19, LINK = 30, SP = 31 }; /* as instructions number them */
enum { MAX_INSTRUCTIONS = 1024, MAX_FORKS = 64, MAX_STORES = 48, LARGEST_FRAME = 1 << 20 };

/* Where the caller's value of a register is: one of these, or an offset from the first sp. */
enum { IN_REGISTER = INT32_MIN, LOST };

struct store {
    unsigned number;
    int32_t slot, place;
};

struct path {
    uint64_t pc;
    int32_t sp;
    int32_t place[SP];
    struct store stores[MAX_STORES]; /* a load from one of these only undoes it */
    unsigned store_count;
};

enum progress { GOES_ON, FORKS, RETURNS, DEAD_END };

static int32_t signed_field(uint32_t word, unsigned low, unsigned width)
{
    return (int32_t)(word << (32 - low - width)) >> (32 - width);
}

static void transfer(struct path *path, bool is_load, unsigned number, int32_t slot)
{
    if (number < FIRST_PRESERVED || number >= SP)
        return;
    if (!is_load) {
        if (path->store_count < MAX_STORES)
            path->stores[path->store_count++] = (struct store){number, slot, path->place[number]};
        return;
    }
    path->place[number] = slot;
    for (const struct store *store = path->stores; store < path->stores + path->store_count;
         store++)
        if (store->slot == slot)
            path->place[number] = store->number == number ? store->place : LOST;
}

/* Loads and stores whose base is sp. */
static void follow_access(struct path *path, uint32_t word)
{
    enum { POST_INDEX = 1, PRE_INDEX = 3 };
    bool is_pair = (word & 0x3a000000) == 0x28000000;
    unsigned mode = 0;
    int32_t offset;
    if (is_pair) {
        unsigned size = word & 1 << 26 ? word >> 30 : word >> 31;
        mode = word >> 23 & 3;
        offset = signed_field(word, 15, 7) * (4 << size);
    } else if ((word & 0x3b200000) == 0x38000000) {
        mode = word >> 10 & 3;
        offset = signed_field(word, 12, 9);
    } else if ((word & 0xff800000) == 0xf9000000) {
        offset = (int32_t)(word >> 10 & 0xfff) * 8;
    } else {
        return;
    }
    int32_t slot = path->sp + (mode == POST_INDEX ? 0 : offset);
    bool is_load = word & 1 << 22;
    bool is_whole = is_pair ? word >> 26 == 0x2a : (word & 0xfe800000) == 0xf8000000;
    if (is_whole)
        transfer(path, is_load, word & 31, slot);
    if (is_whole && is_pair)
        transfer(path, is_load, word >> 10 & 31, slot + 8);
    if (mode == POST_INDEX || mode == PRE_INDEX)
        path->sp += offset;
}

static bool writes_sp(uint32_t word)
{
    return (word & 0x3f80001f) == 0x1100001f ||                            /* add, sub */
           (word & 0x3fe0001f) == 0x0b20001f ||                            /* of a register */
           ((word & 0x1f80001f) == 0x1200001f && (word >> 29 & 3) != 3) || /* and, orr, eor */
           (word & 0xffa0f81f) == 0x0420501f;                              /* addvl, addpl */
}

/* Executes one instruction. After a fork, `target` is where the branch would have led. */
static enum progress follow(struct path *path, uint32_t word, uint64_t *target)
{
    uint64_t at = path->pc;
    path->pc += 4;
    if (word == 0xd65f03c0 || (word & 0xfffffbff) == 0xd65f0bff) /* ret, retaa, retab */
        return RETURNS;
    if ((word & 0xff000000) == 0x54000000 || (word & 0x7c000000) == 0x34000000) {
        bool tests_bit = (word & 0x7e000000) == 0x36000000; /* or else b.cond, cbz, cbnz */
        *target = at + (int64_t)signed_field(word, 5, tests_bit ? 14 : 19) * 4;
        return FORKS;
    }
    if (word >> 26 == 0x05) { /* b */
        path->pc = at + (int64_t)signed_field(word, 0, 26) * 4;
    } else if (word >> 26 == 0x25 || (word & 0xfee00000) == 0xd6200000 ||
               (word & 0xffe0ffff) == 0xaa0003fe) { /* bl, blr, mov x30 */
        path->place[LINK] = LOST;
    } else if ((word & 0xbf8003ff) == 0x910003ff) { /* add or sub sp, sp, #amount */
        int32_t amount = (int32_t)(word >> 10 & 0xfff) << (word & 1 << 22 ? 12 : 0);
        path->sp += word & 1 << 30 ? -amount : amount;
    } else if (word >> 25 == 0x6b || word >> 21 == 0x6a1 || word >> 16 == 0 || writes_sp(word)) {
        return DEAD_END; /* br, brk, udf, or a frame of unknown size */
    } else if ((word >> 5 & 31) == SP) {
        follow_access(path, word);
    }
    return abs(path->sp) < LARGEST_FRAME && path->store_count < MAX_STORES ? GOES_ON : DEAD_END;
}

/* A path that ran on past a call that never returns fails this, having lost its return address. */
static bool draft_return(const struct path *path, struct rule_draft *draft)
{
    rule_draft_begin(draft, RULE_STEPS, ARCH_SP, path->sp);
    for (unsigned number = FIRST_PRESERVED; number < SP; number++) {
        int32_t place = path->place[number];
        if (place == IN_REGISTER)
            continue;
        if (place < 0 || place >= path->sp)
            return false;
        rule_draft_save(draft, number, place - path->sp);
    }
    return path->sp >= 0;
}

/* A stub jumps on with sp and the link register as it found them, which is as good as a return. */
static bool is_in_stub(const struct binary *binary, uint64_t address)
{
    uint64_t entry;
    return plt_entry(&binary->plt, address, &entry) &&
           code_read_stub(elf_file_code(binary->file, entry), entry).slot;
}

bool code_find_return(const struct binary *binary, uint64_t address, struct rule_draft *draft)
{
    struct path path = {.pc = address & ~UINT64_C(3)}, untried[MAX_FORKS];
    uint64_t forks[MAX_FORKS];
    size_t untried_count = 0, fork_count = 0;
    for (unsigned number = 0; number < SP; number++)
        path.place[number] = IN_REGISTER;
    for (unsigned steps = 0; steps < MAX_INSTRUCTIONS; steps++) {
        struct cursor code = elf_file_code(binary->file, path.pc);
        uint64_t target = 0;
        enum progress progress =
            is_in_stub(binary, path.pc) ? RETURNS : follow(&path, cursor_u32(&code), &target);
        if (progress == RETURNS && draft_return(&path, draft))
            return true;
        if (progress == FORKS) {
            size_t seen = 0;
            while (seen < fork_count && forks[seen] != path.pc)
                seen++;
            if (seen == fork_count && fork_count < MAX_FORKS) {
                forks[fork_count++] = path.pc;
                untried[untried_count] = path;
                untried[untried_count++].pc = target;
                continue;
            }
        }
        if (progress == GOES_ON)
            continue;
        if (!untried_count)
            return false;
        path = untried[--untried_count];
    }
    return false;
}
