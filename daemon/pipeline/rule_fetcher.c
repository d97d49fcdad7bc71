#include "pipeline/rule_fetcher.h"

#include "base/clock.h"
#include "base/log.h"

enum { MAX_CACHE_BYTES = 32 << 20 };
static const int64_t longest_round = 100 * MILLISECOND, provisional_life = MINUTE;

struct fetch {
    struct inspection inspection;
    struct rule_fetcher *fetcher;
    struct map blocks; /* until it is sent */
    int64_t sent;
};

static void take_rules(void *argument);

void rule_fetcher_request(struct rule_fetcher *fetcher, uint64_t client, struct code_address at)
{
    uint64_t serial = at.module->serial, block = rule_block_of(at.offset);
    if (map_get(&fetcher->cache.blocks, serial, block))
        return;
    struct fetch *fetch = map_get_pointer(&fetcher->unsent, client, serial);
    if (!fetch) {
        fetch = NEW(struct fetch);
        *fetch = (struct fetch){.fetcher = fetcher,
                                .inspection = {.verb = INSPECT_RULES,
                                               .module = module_ref(at.module),
                                               .client = client,
                                               .done = {fetcher->mailbox, take_rules, fetch}}};
        map_put_pointer(&fetcher->unsent, client, serial, fetch);
    }
    if (fetch->blocks.count < INSPECT_MAX_OFFSETS) /* the rest will be requested again */
        map_put(&fetch->blocks, block, 0, true);
}

void rule_fetcher_request_likely(struct rule_fetcher *fetcher, uint64_t client,
                                 const struct stack_copy *stack, const struct space *space,
                                 int64_t time)
{
    uint64_t word;
    for (uint64_t at = stack->base; stack_copy_read(stack, at, 8, &word) == RULE_OK; at += 8) {
        uint64_t address = arch_code_address(word) - 1;
        const struct mapping *mapping = space_find(space, address, time);
        const struct module *module = mapping ? mapping->module : NULL;
        if (module && module->kind == MODULE_FILE && module_has_file(module) &&
            !module_lacks_rules(module))
            rule_fetcher_request(fetcher, client, mapping_locate(mapping, address));
    }
}

static void fetch_free(struct fetch *fetch)
{
    inspection_release(&fetch->inspection);
    map_free(&fetch->blocks);
    free(fetch);
}

static void add_rules(struct rule_fetcher *fetcher, const struct fetch *fetch)
{
    const struct inspection *inspection = &fetch->inspection;
    struct cursor reply = cursor_over(inspection->reply.at, inspection->reply.len);
    if (!fetcher->provisional.len)
        fetcher->provisional_since = fetch->sent;
    vec_each(block, &inspection->offsets) {
        rule_cache_add(&fetcher->cache, inspection->module->serial, *block, &reply);
        if (inspection->is_provisional)
            vec_add(&fetcher->provisional, {inspection->module->serial, *block});
    }
    if (reply.failed) {
        log_line("an inspector gave malformed rules for %s", inspection->module->path);
        backoff_fail(&inspection->module->rules_backoff, fetch->sent, clock_monotonic());
    }
}

static void take_rules(void *argument)
{
    struct fetch *fetch = argument;
    struct rule_fetcher *fetcher = fetch->fetcher;
    if (fetch->inspection.result == 0)
        add_rules(fetcher, fetch);
    else if (fetch->inspection.result == -EAGAIN)
        fetcher->retry_at = clock_monotonic() + SECOND;
    map_remove(&fetcher->in_flight, fetch->inspection.client, fetch->inspection.module->serial);
    fetcher->awaited--;
    fetcher->has_new_rules |=
        fetch->sent != fetcher->round_began || --fetcher->awaited_in_round == 0;
    fetch_free(fetch);
}

void rule_fetcher_drop_provisional(struct rule_fetcher *fetcher)
{
    vec_each(block, &fetcher->provisional)
        rule_cache_remove(&fetcher->cache, block->serial, block->offset);
    vec_free(&fetcher->provisional);
}

static void send_fetch(struct rule_fetcher *fetcher, struct fetch *fetch)
{
    struct inspection *inspection = &fetch->inspection;
    uint64_t serial = inspection->module->serial;
    map_each(slot, &fetch->blocks)
        if (!map_get(&fetcher->cache.blocks, serial, slot->a))
            vec_add(&inspection->offsets, slot->a);
    map_free(&fetch->blocks);
    if (!inspection->offsets.len || map_get(&fetcher->in_flight, inspection->client, serial)) {
        fetch_free(fetch);
        return;
    }
    map_put(&fetcher->in_flight, inspection->client, serial, true);
    fetch->sent = fetcher->round_began;
    fetcher->awaited++;
    fetcher->awaited_in_round++;
    inspector_ask(fetcher->inspector, inspection);
}

void rule_fetcher_fetch(struct rule_fetcher *fetcher)
{
    int64_t now = clock_monotonic();
    if (now - fetcher->provisional_since > provisional_life)
        rule_fetcher_drop_provisional(fetcher);
    bool is_in_round = fetcher->awaited_in_round && now - fetcher->round_began < longest_round;
    if (is_in_round || !fetcher->unsent.count || now < fetcher->retry_at)
        return;
    /* What is still needed is soon fetched again. */
    if (rule_cache_bytes(&fetcher->cache) > MAX_CACHE_BYTES) {
        rule_cache_clear(&fetcher->cache);
        vec_free(&fetcher->provisional);
    }
    fetcher->round_began = MAX(now, fetcher->round_began + 1); /* it also tells rounds apart */
    fetcher->awaited_in_round = 0;
    map_each(slot, &fetcher->unsent)
        send_fetch(fetcher, slot->pointer);
    map_free(&fetcher->unsent);
}

void rule_fetcher_clear(struct rule_fetcher *fetcher)
{
    map_each(slot, &fetcher->unsent)
        fetch_free(slot->pointer);
    map_free(&fetcher->unsent);
    map_free(&fetcher->in_flight);
    vec_free(&fetcher->provisional);
    rule_cache_clear(&fetcher->cache);
}
