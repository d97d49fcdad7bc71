#include "base/intern.h"

#include "base/scope.h"
#include "base/text.h"

uint64_t intern_hash(const char *bytes, size_t size)
{
    uint64_t hash = size;
    for (size_t at = 0; at < size; at += 8) {
        uint64_t word = 0;
        memcpy(&word, bytes + at, MIN(8, size - at));
        hash = map_hash(hash, word);
    }
    return hash;
}

uint32_t intern_bytes(struct intern *intern, const void *bytes, size_t size)
{
    uint64_t hash = intern_hash(bytes, size), attempt = 0;
    for (uint32_t number; (number = map_get(&intern->numbers, hash, attempt)); attempt++) {
        const struct interned *item = &intern->items.at[number - 1];
        if (item->size == size && memcmp(item->bytes, bytes, size) == 0)
            return number;
    }
    char *copy = mem_zeroed(1, size + 1);
    memcpy(copy, bytes, size);
    vec_add(&intern->items, {copy, size});
    intern->bytes += size + 64; /* with what malloc and the tables add */
    map_put(&intern->numbers, hash, attempt, intern->items.len);
    return intern->items.len;
}

uint32_t intern_clean(struct intern *intern, const char *text)
{
    AUTO_FREE char *cleaned = text_is_clean(text) ? NULL : text_clean(text);
    return intern_text(intern, cleaned ?: text);
}

void intern_free(struct intern *intern)
{
    vec_each(item, &intern->items)
        free(item->bytes);
    vec_free(&intern->items);
    map_free(&intern->numbers);
    intern->bytes = 0;
}
