#include "base/shared_memory.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

void *shared_memory_new(size_t bytes)
{
    pthread_mutex_t *lock =
        mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (lock == MAP_FAILED)
        return NULL;
    pthread_mutexattr_t kind;
    pthread_mutexattr_init(&kind);
    pthread_mutexattr_setpshared(&kind, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&kind, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(lock, &kind);
    pthread_mutexattr_destroy(&kind);
    return lock;
}

bool shared_memory_lock(pthread_mutex_t *lock, void *index, size_t index_bytes)
{
    int result = pthread_mutex_lock(lock);
    if (result != EOWNERDEAD)
        return result == 0;
    memset(index, 0, index_bytes);
    return pthread_mutex_consistent(lock) == 0;
}
