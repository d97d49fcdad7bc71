/* The page, built into the program. */
#pragma once

struct asset {
    const char *path, *type, *text;
};

/* NULL if there is none at that path. */
const struct asset *assets_find(const char *path);
