#include "pmcctl/commands/top/top_wait.h"

#include <curses.h>
#include <poll.h>
#include <signal.h>

#include "base/clock.h"
#include "pmcd/link.h"

enum { QUIT_BY_KEY = -1, MOST_KEPT_KEYS = 32, POLL_MS = 100 };
static const int64_t usual_timeout = SECOND, time_to_leave = 3 * SECOND;

static volatile sig_atomic_t end_reason; /* a signal, or QUIT_BY_KEY */
static const struct top_state *screen_state;
static bool is_leaving, has_given_up;

struct kept_keys {
    int at[MOST_KEPT_KEYS];
    size_t len;
};

static void on_signal(int number)
{
    end_reason = number;
}

/* Says so, and looks for 'q'. Other keys are kept for when the answer has come. */
static void attend_to_user(int64_t waited_ns, struct kept_keys *kept)
{
    struct error no_screen;
    if (top_screen_open(&no_screen) < 0)
        return;
    top_screen_draw_wait(waited_ns, screen_state);
    struct pollfd keys = {STDIN_FILENO, POLLIN, 0};
    if (poll(&keys, 1, 0) > 0 && (keys.revents & (POLLHUP | POLLERR)))
        top_wait_quit();
    for (int key; !end_reason && (key = getch()) != ERR;) {
        if (key == 'q' && !screen_state->is_typing)
            top_wait_quit();
        else if (kept->len < MOST_KEPT_KEYS)
            kept->at[kept->len++] = key;
    }
}

static int await_daemon(int fd, struct error *error)
{
    struct kept_keys kept = {0};
    int64_t began = clock_monotonic();
    while (!has_given_up && poll(&(struct pollfd){fd, POLLIN, 0}, 1, POLL_MS) <= 0) {
        int64_t waited_ns = clock_monotonic() - began;
        if (waited_ns < (is_leaving ? time_to_leave : usual_timeout))
            continue;
        if (!is_leaving && !end_reason)
            attend_to_user(waited_ns, &kept);
        has_given_up = is_leaving || end_reason;
    }
    while (kept.len)
        ungetch(kept.at[--kept.len]);
    return has_given_up ? fail(error, ECANCELED, "the daemon did not answer") : 0;
}

void top_wait_begin(const struct top_state *state)
{
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT};
    for (size_t i = 0; i < LENGTH(numbers); i++)
        sigaction(numbers[i], &(struct sigaction){.sa_handler = on_signal}, NULL);
    screen_state = state;
    link_await = await_daemon;
}

void top_wait_quit(void)
{
    end_reason = QUIT_BY_KEY;
}

bool top_wait_must_end(void)
{
    return end_reason;
}

int top_wait_status(void)
{
    return end_reason > 0 && end_reason != SIGINT ? 128 + end_reason : 0;
}

void top_wait_leave(void)
{
    is_leaving = true;
}

bool top_wait_gave_up(void)
{
    return has_given_up;
}
