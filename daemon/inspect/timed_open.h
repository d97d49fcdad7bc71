/* Opens a path that may lead to a filesystem whose server is dead, without waiting for ever. */
#pragma once

#include "system/safe_open.h"

/* As safe_open_as_user, but -EHOSTDOWN after a few seconds. Any thread may call it. */
int timed_open(struct user user, int root, const char *path);
