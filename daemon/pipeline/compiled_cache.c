#include "pipeline/compiled_cache.h"

#include "base/clock.h"
#include "runtime/app_code.h"

/*
 * For how long before and after it was read code is taken to be there, without epochs. It is
 * replaced only after a full collection. If the sample has its owner, that function would also have
 * to have been compiled again to the very same address.
 */
static const int64_t trusted_alone = 100 * MILLISECOND, trusted_with_owner = 4 * SECOND;
/* That does happen, with other functions inlined. Such code earns its trust by lasting. */
enum { AGE_FOR_TRUST = 8 };
enum { MAX_UNKNOWN = 4096, BYTES_OF_ENTRY = 160 };

struct cached_code {
    struct compiled_code code;

    int64_t first_read, read, failed, last_use;
    bool is_wanted, has_inlined;
    /* With epochs. Code that has run in one is not freed in it; other code may be. */
    struct epoch_range epochs;
    bool has_run;
};

struct cached_range {
    uint64_t start, end;
    struct cached_code *cached;
};

/* In the map, as one number: when it was answered, and then the outcome, which is never 0. */
enum { OUTCOME_BITS = 3 };

static void forget_unknown(struct compiled_cache *compiled)
{
    app_cache_charge(compiled->cache, -(compiled->unknown.size * sizeof(struct map_slot)));
    map_free(&compiled->unknown);
}

static void note_unknown(struct compiled_cache *compiled, uint64_t address, enum app_lookup outcome)
{
    if (compiled->unknown.count >= MAX_UNKNOWN + compiled->cache->wanted.len)
        forget_unknown(compiled);
    size_t slots = compiled->unknown.size;
    map_put(&compiled->unknown, address, 0, (uint64_t)clock_monotonic() << OUTCOME_BITS | outcome);
    app_cache_charge(compiled->cache, (compiled->unknown.size - slots) * sizeof(struct map_slot));
}

static size_t count_below(const struct compiled_cache *compiled, uint64_t address)
{
    return vec_count_while(&compiled->ranges, range, range->end <= address);
}

static struct cached_code *find(const struct compiled_cache *compiled, uint64_t address)
{
    size_t index = count_below(compiled, address);
    return index < compiled->ranges.len && compiled->ranges.at[index].start <= address
               ? compiled->ranges.at[index].cached
               : NULL;
}

static void free_cached(struct compiled_cache *compiled, struct cached_code *cached)
{
    app_cache_charge(compiled->cache, -(compiled_bytes(&cached->code) + BYTES_OF_ENTRY));
    compiled_release(&cached->code);

    free(cached);
}

void compiled_cache_forget(struct compiled_cache *compiled, int64_t unused_since)
{
    size_t kept = 0;
    vec_each(range, &compiled->ranges) {
        if (range->cached->last_use >= unused_since)
            compiled->ranges.at[kept++] = *range;
        else
            free_cached(compiled, range->cached);
    }
    compiled->ranges.len = kept;
    if (!kept)
        vec_free(&compiled->ranges);
    forget_unknown(compiled);
}

static bool was_there_by_epochs(struct cached_code *cached, const struct app_moment *sample)
{
    bool was_there = epoch_range_covers(cached->epochs, sample->epochs[EPOCH_OF_CODE]) &&
                     (cached->has_run || sample->time <= cached->read);
    cached->has_run |= was_there && sample->epochs[EPOCH_OF_CODE].first == cached->epochs.last;
    return was_there;
}

static void want_again(struct compiled_cache *compiled, struct cached_code *cached,
                       uint64_t address)
{
    /* What was read at a guess may have been in the making. */
    bool is_whole = !compiled->has_epochs || cached->has_run;
    struct app_frame frame = {address, .fingerprint = is_whole ? cached->code.header.identity : 0,
                              .kind = APP_COMPILED};
    cached->is_wanted = cached->is_wanted || app_cache_want(compiled->cache, frame);
}

static enum app_lookup want_unknown(struct compiled_cache *compiled, uint64_t address, int64_t time)
{
    uint64_t known = map_get(&compiled->unknown, address, 0);
    enum app_lookup outcome = known & ((1 << OUTCOME_BITS) - 1);
    int64_t answered = (int64_t)(known >> OUTCOME_BITS);
    if (outcome == APP_AWAITED || (known && time <= answered))
        return outcome;
    if (!app_cache_want(compiled->cache, (struct app_frame){address, .kind = APP_COMPILED}))
        return APP_UNREADABLE;
    note_unknown(compiled, address, APP_AWAITED);
    return APP_AWAITED;
}

enum app_lookup compiled_cache_find(struct compiled_cache *compiled, uint64_t address,
                                    const struct witness *witness, const struct app_moment *sample,
                                    const struct compiled_code **found)
{
    struct cached_code *cached = find(compiled, address);
    if (!cached)
        return want_unknown(compiled, address, sample->time);
    cached->last_use = sample->time;
    uint64_t owner = cached->code.header.owner;
    int64_t trusted =
        !witness || !owner || witness_has(witness, owner) ? trusted_with_owner : trusted_alone;
    int64_t earliest = cached->first_read - trusted;
    if (cached->has_inlined)
        trusted = MIN(trusted, (cached->read - cached->first_read) / AGE_FOR_TRUST);
    bool was_there = compiled->has_epochs
                         ? was_there_by_epochs(cached, sample)
                         : sample->time > earliest && sample->time <= cached->read + trusted;
    /* Without epochs it is read again in good time, so that no sample has to wait for that. */
    bool is_due =
        !was_there || (!compiled->has_epochs && sample->time - cached->read > trusted / 2);
    bool may_learn = sample->time > MAX(cached->read, cached->failed);
    if (is_due && may_learn)
        want_again(compiled, cached, address);
    *found = &cached->code;
    return was_there                        ? APP_FOUND
           : may_learn && cached->is_wanted ? APP_AWAITED
           : sample->time <= cached->read   ? APP_FREED
                                            : APP_UNREADABLE;
}

void compiled_cache_guess(struct compiled_cache *compiled, uint64_t address,
                          const struct app_moment *sample)
{
    struct cached_code *cached = find(compiled, address);
    if (!cached && !map_get(&compiled->unknown, address, 0))
        want_unknown(compiled, address, sample->time);
    else if (cached && sample->time > MAX(cached->read, cached->failed) &&
             !(cached->has_run &&
               epoch_range_covers(cached->epochs, sample->epochs[EPOCH_OF_CODE])))
        want_again(compiled, cached, address);
}

static void remove_between(struct compiled_cache *compiled, uint64_t start, uint64_t end)
{
    size_t first = count_below(compiled, start), after = first;
    for (; after < compiled->ranges.len && compiled->ranges.at[after].start < end; after++)
        free_cached(compiled, compiled->ranges.at[after].cached);
    if (after == first)
        return;
    memmove(compiled->ranges.at + first, compiled->ranges.at + after,
            (compiled->ranges.len - after) * sizeof(struct cached_range));
    compiled->ranges.len -= after - first;
}

static void refresh(struct cached_code *cached, const struct app_moment *read)
{
    /* It must run again before it is known to outlast a later epoch. */
    cached->has_run &= cached->epochs.last == read->epochs[EPOCH_OF_CODE].last;
    cached->epochs.last = read->epochs[EPOCH_OF_CODE].last;
    cached->read = read->time;
    cached->is_wanted = false;
}

/* Takes over the code. */
static void insert(struct compiled_cache *compiled, struct compiled_code *code,
                   const struct app_moment *read)
{
    struct cached_code *cached = NEW(struct cached_code);
    *cached = (struct cached_code){*code, .first_read = read->time, .read = read->time,
                                   .last_use = read->time, .epochs = read->epochs[EPOCH_OF_CODE]};
    const struct cached_code *old = find(compiled, code->header.start);
    if (old && old->code.header.identity == code->header.identity) {
        cached->epochs.first = old->epochs.first;
        cached->first_read = old->first_read;
    }
    vec_each(scope, &code->scopes)
        cached->has_inlined |= scope->caller != 0;

    app_cache_charge(compiled->cache, compiled_bytes(code) + BYTES_OF_ENTRY);

    struct cached_range range = {code->header.start, code->header.end, cached};
    remove_between(compiled, range.start, range.end);
    size_t index = count_below(compiled, range.start);
    vec_add(&compiled->ranges, range);
    memmove(compiled->ranges.at + index + 1, compiled->ranges.at + index,
            (compiled->ranges.len - 1 - index) * sizeof(range));
    compiled->ranges.at[index] = range;
    *code = (struct compiled_code){0};
}

void compiled_cache_take(struct compiled_cache *compiled, const struct app_frame *frame,
                         const struct app_moment *read, struct cursor *reply)
{
    uint8_t result = cursor_u8(reply);
    CLEANUP(compiled_release) struct compiled_code code = {0};
    if (result == APP_CODE_NAMED)
        compiled_read(reply, &code);
    if (reply->failed || (result == APP_CODE_NAMED && app_cache_is_full(compiled->cache)))
        result = APP_CODE_UNREADABLE;
    if (result == APP_CODE_NAMED)
        insert(compiled, &code, read);
    else if (result == APP_CODE_FREED || result == APP_CODE_FOREIGN)
        remove_between(compiled, frame->code, frame->code + 1);

    /* Also on success: should other code displace it, the samples so far must not ask again. */
    note_unknown(compiled, frame->code,
                 result == APP_CODE_FOREIGN      ? APP_FOREIGN
                 : result == APP_CODE_UNREADABLE ? APP_UNREADABLE
                                                 : APP_FREED);
    struct cached_code *cached = find(compiled, frame->code);
    if (!cached)
        return;
    if (result == APP_CODE_UNCHANGED && cached->code.header.identity == frame->fingerprint)
        refresh(cached, read);
    cached->failed = cached->read == read->time ? cached->failed : clock_monotonic();
    cached->is_wanted = false;
}
