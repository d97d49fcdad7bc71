/* Memory that forked processes share. Any of them may be killed while it holds the lock. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>

/* Zeroed, but for the lock that it begins with. It is never freed. Returns NULL, with errno. */
void *shared_memory_new(size_t bytes);
/* If the last holder died, `index` is zeroed first: it must be all that tells of the content. */
bool shared_memory_lock(pthread_mutex_t *lock, void *index, size_t index_bytes);
