#include "runtime/process_state.h"

#include "base/mem.h"

enum { MAX_PROCESSES = 32 };

struct kept {
    uint64_t process, last_use;
    void *state;
    void (*release)(void *state);
};

void *process_state_get(const struct memory *memory, size_t size, void (*release)(void *state))
{
    static struct kept all[MAX_PROCESSES];
    static uint64_t uses;
    struct kept *slot = all;
    for (struct kept *kept = all; kept < all + MAX_PROCESSES; kept++) {
        if (kept->state && kept->process == memory->process) {
            kept->last_use = ++uses;
            return kept->state;
        }
        slot = kept->last_use < slot->last_use ? kept : slot;
    }
    if (slot->release)
        slot->release(slot->state);
    free(slot->state);
    *slot = (struct kept){memory->process, ++uses, mem_zeroed(1, size), release};
    return slot->state;
}
