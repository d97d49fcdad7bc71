#include "collect/rulebook.h"

#include "base/clock.h"
#include "base/log.h"

enum { MAX_CACHE_BYTES = 32 << 20 };
static const int64_t longest_round = 100 * MILLISECOND, provisional_life = MINUTE;

struct fetch {
    struct inquiry inquiry;
    struct rulebook *book;
    struct map blocks; /* until it is sent */
    int64_t sent;
};

static void take_rules(void *argument);

void rulebook_request(struct rulebook *book, uint64_t client, struct code_address at)
{
    uint64_t serial = at.module->serial, block = rule_block_of(at.offset);
    if (map_get(&book->cache.blocks, serial, block))
        return;
    struct fetch *fetch = map_get_pointer(&book->wanted, client, serial);
    if (!fetch) {
        fetch = NEW(struct fetch);
        *fetch = (struct fetch){.book = book,
                                .inquiry = {.verb = INSPECT_RULES,
                                            .module = module_ref(at.module),
                                            .client = client,
                                            .done = {book->mailbox, take_rules, fetch}}};
        map_put_pointer(&book->wanted, client, serial, fetch);
    }
    if (fetch->blocks.count < INSPECT_MAX_OFFSETS) /* the rest will be wanted again */
        map_put(&fetch->blocks, block, 0, true);
}

void rulebook_request_likely(struct rulebook *book, uint64_t client, const struct stack_copy *stack,
                             const struct space *space, int64_t time)
{
    uint64_t word;
    for (uint64_t at = stack->base; stack_copy_read(stack, at, 8, &word) == RULE_OK; at += 8) {
        uint64_t address = arch_code_address(word) - 1;
        const struct mapping *mapping = space_find(space, address, time);
        const struct module *module = mapping ? mapping->module : NULL;
        if (module && module->kind == MODULE_FILE && module->fd >= 0 && !module_lacks_rules(module))
            rulebook_request(book, client, mapping_locate(mapping, address));
    }
}

static void fetch_free(struct fetch *fetch)
{
    inquiry_release(&fetch->inquiry);
    map_free(&fetch->blocks);
    free(fetch);
}

static void add_rules(struct rulebook *book, const struct fetch *fetch)
{
    const struct inquiry *inquiry = &fetch->inquiry;
    struct cursor reply = cursor_over(inquiry->reply.at, inquiry->reply.len);
    if (!book->provisional.len)
        book->provisional_since = fetch->sent;
    vec_each(block, &inquiry->offsets) {
        rule_cache_add(&book->cache, inquiry->module->serial, *block, &reply);
        if (inquiry->is_provisional)
            vec_add(&book->provisional, {inquiry->module->serial, *block});
    }
    if (reply.failed) {
        log_line("an inspector gave malformed rules for %s", inquiry->module->path);
        backoff_fail(&inquiry->module->rules_backoff, fetch->sent, clock_monotonic());
    }
}

static void take_rules(void *argument)
{
    struct fetch *fetch = argument;
    struct rulebook *book = fetch->book;
    if (fetch->inquiry.result == 0)
        add_rules(book, fetch);
    else if (fetch->inquiry.result == -EAGAIN)
        book->resting_until = clock_monotonic() + SECOND;
    map_remove(&book->under_way, fetch->inquiry.client, fetch->inquiry.module->serial);
    book->awaited--;
    book->has_news |= fetch->sent != book->round_began || --book->awaited_in_round == 0;
    fetch_free(fetch);
}

void rulebook_drop_provisional(struct rulebook *book)
{
    vec_each(block, &book->provisional)
        rule_cache_remove(&book->cache, block->serial, block->offset);
    vec_free(&book->provisional);
}

static void send_fetch(struct rulebook *book, struct fetch *fetch)
{
    struct inquiry *inquiry = &fetch->inquiry;
    uint64_t serial = inquiry->module->serial;
    map_each(slot, &fetch->blocks)
        if (!map_get(&book->cache.blocks, serial, slot->a))
            vec_add(&inquiry->offsets, slot->a);
    map_free(&fetch->blocks);
    if (!inquiry->offsets.len || map_get(&book->under_way, inquiry->client, serial)) {
        fetch_free(fetch);
        return;
    }
    map_put(&book->under_way, inquiry->client, serial, true);
    fetch->sent = book->round_began;
    book->awaited++;
    book->awaited_in_round++;
    inspector_ask(book->inspector, inquiry);
}

void rulebook_fetch(struct rulebook *book)
{
    int64_t now = clock_monotonic();
    if (now - book->provisional_since > provisional_life)
        rulebook_drop_provisional(book);
    bool is_in_round = book->awaited_in_round && now - book->round_began < longest_round;
    if (is_in_round || !book->wanted.count || now < book->resting_until)
        return;
    /* What is still needed is soon fetched again. */
    if (rule_cache_bytes(&book->cache) > MAX_CACHE_BYTES) {
        rule_cache_clear(&book->cache);
        vec_free(&book->provisional);
    }
    book->round_began = MAX(now, book->round_began + 1); /* it also tells rounds apart */
    book->awaited_in_round = 0;
    map_each(slot, &book->wanted)
        send_fetch(book, slot->pointer);
    map_free(&book->wanted);
}

void rulebook_clear(struct rulebook *book)
{
    map_each(slot, &book->wanted)
        fetch_free(slot->pointer);
    map_free(&book->wanted);
    map_free(&book->under_way);
    vec_free(&book->provisional);
    rule_cache_clear(&book->cache);
}
