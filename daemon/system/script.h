/*
 * Which script or main class an interpreter runs. Any other argument can be a secret, so where a
 * command line leaves doubt, there is no answer.
 */
#pragma once

#include "base/cursor.h"

bool script_is_interpreter(const char *exe);
/* A new string without the directory, or NULL. Each word of `command_line` ends in a NUL. */
char *script_find(const char *exe, struct cursor command_line);
