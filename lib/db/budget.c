#include "db/budget.h"

#include <sqlite3.h>
#include <stdbool.h>
#include <stddef.h>

static sqlite3_mem_methods plain;
static __thread int64_t limit, used;

static bool allows(int64_t more)
{
    return !limit || used + more <= limit;
}

static void *allocate(int size)
{
    void *memory = allows(size) ? plain.xMalloc(size) : NULL;
    used += memory ? plain.xSize(memory) : 0;
    return memory;
}

static void release(void *memory)
{
    used -= plain.xSize(memory);
    plain.xFree(memory);
}

static void *resize(void *memory, int size)
{
    int before = plain.xSize(memory);
    void *moved = allows(size - before) ? plain.xRealloc(memory, size) : NULL;
    used += moved ? plain.xSize(moved) - before : 0;
    return moved;
}

void budget_install(void)
{
    /* Its statistics would put one lock around every allocation of every thread. */
    sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0);
    if (sqlite3_config(SQLITE_CONFIG_GETMALLOC, &plain) != SQLITE_OK)
        return;
    sqlite3_mem_methods counted = plain;
    counted.xMalloc = allocate;
    counted.xFree = release;
    counted.xRealloc = resize;
    sqlite3_config(SQLITE_CONFIG_MALLOC, &counted);
}

void budget_limit(uint64_t bytes)
{
    limit = (int64_t)bytes;
    used = 0;
}
