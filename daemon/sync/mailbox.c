#include "sync/mailbox.h"

#include <errno.h>
#include <poll.h>
#include <semaphore.h>
#include <stdbool.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/mem.h"

struct letter {
    mailbox_call *call;
    void *argument;
    sem_t *delivered;
};
typedef VEC(struct letter) letter_list;

struct mailbox {
    pthread_mutex_t lock;
    letter_list letters;
    int bell;
};

struct mailbox *mailbox_new(void)
{
    struct mailbox *mailbox = NEW(struct mailbox);
    pthread_mutex_init(&mailbox->lock, NULL);
    mailbox->bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (mailbox->bell < 0) {
        /* Mailboxes are made only at start-up. */
        log_line("cannot create an eventfd (%m); raise the descriptor limit");
        exit(1);
    }
    return mailbox;
}

void mailbox_free(struct mailbox *mailbox)
{
    if (!mailbox)
        return;
    pthread_mutex_destroy(&mailbox->lock);
    close(mailbox->bell);
    vec_free(&mailbox->letters);
    free(mailbox);
}

static void post(struct mailbox *mailbox, struct letter letter)
{
    pthread_mutex_lock(&mailbox->lock);
    bool was_empty = mailbox->letters.len == 0;
    vec_add(&mailbox->letters, letter);
    /* Rung under the lock: the call may be the one that frees the mailbox. */
    if (was_empty)
        eventfd_write(mailbox->bell, 1);
    pthread_mutex_unlock(&mailbox->lock);
}

void mailbox_post(struct mailbox *mailbox, mailbox_call *call, void *argument)
{
    post(mailbox, (struct letter){call, argument, NULL});
}

void mailbox_post_and_wait(struct mailbox *mailbox, mailbox_call *call, void *argument)
{
    sem_t delivered;
    sem_init(&delivered, 0, 0);
    post(mailbox, (struct letter){call, argument, &delivered});
    while (sem_wait(&delivered) < 0 && errno == EINTR) {
    }
    sem_destroy(&delivered);
}

int mailbox_fd(const struct mailbox *mailbox)
{
    return mailbox->bell;
}

void mailbox_run(struct mailbox *mailbox)
{
    eventfd_t rings;
    eventfd_read(mailbox->bell, &rings);
    pthread_mutex_lock(&mailbox->lock);
    letter_list letters = mailbox->letters;
    mailbox->letters = (letter_list){0};
    pthread_mutex_unlock(&mailbox->lock);

    vec_each(letter, &letters) {
        letter->call(letter->argument);
        if (letter->delivered)
            sem_post(letter->delivered);
    }
    vec_free(&letters);
}

void mailbox_wait(struct mailbox *mailbox, int64_t deadline)
{
    struct pollfd bell = {.fd = mailbox->bell, .events = POLLIN};
    if (poll(&bell, 1, clock_timeout_ms(deadline)) > 0)
        mailbox_run(mailbox);
}
