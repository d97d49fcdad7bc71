#include "base/map.h"

#include <assert.h>
#include <sys/random.h>

#include "base/clock.h"
#include "base/mem.h"

uint64_t map_seed;

__attribute__((constructor)) static void choose_seed(void)
{
    if (getrandom(&map_seed, sizeof(map_seed), GRND_NONBLOCK) != sizeof(map_seed))
        map_seed = clock_unix();
}

static void grow(struct map *map)
{
    struct map larger = {.size = map->size ? map->size * 2 : 16, .count = map->count};
    larger.slots = mem_zeroed(larger.size, sizeof(*larger.slots));
    map_each(slot, map)
        *map_probe(&larger, slot->a, slot->b) = *slot;
    free(map->slots);
    *map = larger;
}

void map_put(struct map *map, uint64_t a, uint64_t b, uint64_t value)
{
    assert(value);
    if (map->count >= map->size / 4 * 3)
        grow(map);
    struct map_slot *slot = map_probe(map, a, b);
    map->count += !slot->value;
    *slot = (struct map_slot){.a = a, .b = b, .value = value};
}

void map_remove(struct map *map, uint64_t a, uint64_t b)
{
    if (!map_get(map, a, b))
        return;
    size_t mask = map->size - 1, hole = map_probe(map, a, b) - map->slots;
    /* Move up each later entry whose probe sequence passes through the hole. */
    for (size_t at = (hole + 1) & mask; map->slots[at].value; at = (at + 1) & mask) {
        size_t home = map_hash(map->slots[at].a, map->slots[at].b) & mask;
        if (((at - home) & mask) >= ((at - hole) & mask)) {
            map->slots[hole] = map->slots[at];
            hole = at;
        }
    }
    map->slots[hole].value = 0;
    map->count--;
}

void map_clear(struct map *map)
{
    if (map->size)
        memset(map->slots, 0, map->size * sizeof(*map->slots));
    map->count = 0;
}

void map_free(struct map *map)
{
    free(map->slots);
    *map = (struct map){0};
}
