/* The secret that every request must bring. Only its digest is kept. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

struct token {
    unsigned char digest[32];
};

int token_load(struct token *token, const char *path, bool creates, struct error *error);
/* Takes as long for any wrong one. `authorization` is that header's value, or NULL. */
bool token_admits(const struct token *token, const char *authorization);
