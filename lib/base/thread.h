#pragma once

#include <pthread.h>

#include "base/error.h"

/* Starts a named thread that takes no signals. */
int thread_start(pthread_t *thread, const char *name, void *(*body)(void *), void *argument,
                 struct error *error);
