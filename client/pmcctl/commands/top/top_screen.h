/* The terminal of 'pmcctl top'. */
#pragma once

#include "pmcctl/commands/top/top_view.h"

struct top_state {
    int64_t window_ns; /* how far back it looks; 0 if the filter or a finished recording says */
    bool is_paused, is_typing;
};

int top_screen_open(struct error *error);
/* Leaves the terminal as it was. */
void top_screen_close(void);
void top_screen_draw(struct top_view *view, const struct top_state *state);
/* How many rows fit. */
size_t top_screen_page(void);
/* Replaces the line of keys, and leaves the rest as it is. */
void top_screen_draw_wait(int64_t waited_ns, const struct top_state *state);
