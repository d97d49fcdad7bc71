/* A hash table from a pair of integers to a non-zero integer or pointer. Empty when zeroed. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct map_slot {
    uint64_t a, b;
    union {
        uint64_t value; /* 0 marks a free slot */
        void *pointer;
    };
};

struct map {
    struct map_slot *slots;
    size_t size; /* a power of two, or 0 */
    size_t count;
};

/* Random per process, so that profiled programs cannot choose keys that collide. */
extern uint64_t map_seed;

static inline uint64_t map_hash(uint64_t a, uint64_t b)
{
    unsigned __int128 mixed = (unsigned __int128)(a ^ map_seed) * 0x9e3779b97f4a7c15U;
    mixed =
        (unsigned __int128)((uint64_t)(mixed >> 64) ^ (uint64_t)mixed ^ b) * 0xd6e8feb86659fd93U;
    return (uint64_t)(mixed >> 64) ^ (uint64_t)mixed;
}

/* The key's slot, or the free one where it would go. The map must have a size. */
static inline struct map_slot *map_probe(const struct map *map, uint64_t a, uint64_t b)
{
    for (size_t index = map_hash(a, b);; index++) {
        struct map_slot *slot = &map->slots[index & (map->size - 1)];
        if (!slot->value || (slot->a == a && slot->b == b))
            return slot;
    }
}

static inline uint64_t map_get(const struct map *map, uint64_t a, uint64_t b)
{
    return map->size ? map_probe(map, a, b)->value : 0;
}

static inline void *map_get_pointer(const struct map *map, uint64_t a, uint64_t b)
{
    return map->size ? map_probe(map, a, b)->pointer : NULL;
}

void map_put(struct map *map, uint64_t a, uint64_t b, uint64_t value);
void map_remove(struct map *map, uint64_t a, uint64_t b);
/* Keeps its room. */
void map_clear(struct map *map);
void map_free(struct map *map);

static inline void map_put_pointer(struct map *map, uint64_t a, uint64_t b, const void *pointer)
{
    map_put(map, a, b, (uintptr_t)pointer);
}

/* The map must not change meanwhile. */
#define map_each(slot, map)                                                                      \
    for (struct map_slot * (slot) = (map)->slots; (slot) && (slot) < (map)->slots + (map)->size; \
         (slot)++)                                                                               \
        if ((slot)->value)

#define AUTO_MAP __attribute__((cleanup(map_free))) struct map
