#include "collect/rulebook.h"

#include "base/clock.h"
#include "base/log.h"

enum { MAX_CACHE_BYTES = 32 << 20 };

struct fetch {
    struct inquiry inquiry;
    struct rulebook *book;
};

void rulebook_want(struct rulebook *book, struct code_address at)
{
    uint64_t serial = at.module->serial, block = rule_block_of(at.offset);
    if (!map_get(&book->wanted, serial, block) && !map_get(&book->cache.blocks, serial, block))
        map_put_pointer(&book->wanted, serial, block, module_ref(at.module));
}

void rulebook_want_likely(struct rulebook *book, const struct stack_copy *stack,
                          const struct space *space, int64_t time)
{
    uint64_t word;
    for (uint64_t at = stack->base; stack_copy_read(stack, at, 8, &word) == RULE_OK; at += 8) {
        uint64_t address = arch_code_address(word) - 1;
        const struct mapping *mapping = space_find(space, address, time);
        const struct module *module = mapping ? mapping->module : NULL;
        if (module && module->kind == MODULE_FILE && module->fd >= 0 && !module->unreadable)
            rulebook_want(book, mapping_locate(mapping, address));
    }
}

static void take_rules(void *argument)
{
    AUTO_FREE struct fetch *fetch = argument;
    struct rulebook *book = fetch->book;
    struct inquiry *inquiry = &fetch->inquiry;
    if (inquiry->result == 0) {
        struct cursor reply = cursor_over(inquiry->reply.at, inquiry->reply.len);
        vec_each(block, &inquiry->offsets)
            rule_cache_add(&book->cache, inquiry->module->serial, *block, &reply);
        if (reply.failed) {
            log_line("an inspector gave malformed rules for %s", inquiry->module->path);
            inquiry->module->unreadable = true;
        }
    } else if (!inquiry->module->unreadable) {
        book->resting_until = clock_monotonic() + SECOND;
    }
    inquiry_release(inquiry);
    book->has_news |= --book->awaited == 0;
}

static void drop_wanted(struct rulebook *book)
{
    map_each(slot, &book->wanted)
        module_unref(slot->pointer);
    map_free(&book->wanted);
}

void rulebook_fetch(struct rulebook *book)
{
    if (book->awaited || !book->wanted.count || clock_monotonic() < book->resting_until)
        return;
    /* What is still needed is soon fetched again. */
    if (rule_cache_bytes(&book->cache) > MAX_CACHE_BYTES)
        rule_cache_clear(&book->cache);

    AUTO_MAP fetches = {0}; /* by module */
    map_each(slot, &book->wanted) {
        if (map_get(&book->cache.blocks, slot->a, slot->b))
            continue;
        struct fetch *fetch = map_get_pointer(&fetches, slot->a, 0);
        if (!fetch) {
            fetch = NEW(struct fetch);
            *fetch = (struct fetch){.book = book,
                                    .inquiry = {.verb = INSPECT_RULES,
                                                .module = module_ref(slot->pointer),
                                                .done = {book->mailbox, take_rules, fetch}}};
            map_put_pointer(&fetches, slot->a, 0, fetch);
        }
        if (fetch->inquiry.offsets.len < INSPECT_MAX_OFFSETS) /* the rest will be wanted again */
            vec_add(&fetch->inquiry.offsets, slot->b);
    }
    drop_wanted(book);
    book->awaited = fetches.count;
    map_each(slot, &fetches)
        inspector_ask(book->inspector, &((struct fetch *)slot->pointer)->inquiry);
}

void rulebook_clear(struct rulebook *book)
{
    drop_wanted(book);
    rule_cache_clear(&book->cache);
}
