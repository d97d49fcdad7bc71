/*
 * churn: creates threads without pause, of which every tenth stays for a while. On each line of
 * input all that are staying touch 100 pages, and it prints how many they were.
 */
#include <pthread.h>
#include <stdbool.h>
#include <sys/prctl.h>

#include "touch.h"

enum { SLOTS = 40 };

static struct slot {
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    enum { EMPTY, WAITING, TOUCHING, LEAVING } state;
} slots[SLOTS];
static pthread_mutex_t roster = PTHREAD_MUTEX_INITIALIZER;
static _Atomic bool wants_roster;

static void *pass(void *unused)
{
    return unused;
}

static void *stay(void *argument)
{
    struct slot *slot = argument;
    pthread_mutex_lock(&slot->lock);
    while (slot->state != LEAVING) {
        if (slot->state == TOUCHING) {
            touch_pages(100);
            slot->state = WAITING;
            pthread_cond_broadcast(&slot->changed);
        }
        pthread_cond_wait(&slot->changed, &slot->lock);
    }
    pthread_mutex_unlock(&slot->lock);
    return NULL;
}

static void tell(struct slot *slot, int state)
{
    pthread_mutex_lock(&slot->lock);
    slot->state = state;
    pthread_cond_broadcast(&slot->changed);
    while (slot->state == TOUCHING)
        pthread_cond_wait(&slot->changed, &slot->lock);
    pthread_mutex_unlock(&slot->lock);
}

static void *create(void *unused)
{
    for (unsigned turn = 0;; turn++) {
        pthread_t brief;
        for (int i = 0; i < 9; i++)
            if (pthread_create(&brief, NULL, pass, NULL) == 0)
                pthread_join(brief, NULL);
        while (wants_roster)
            usleep(1000);
        pthread_mutex_lock(&roster);
        struct slot *slot = &slots[turn % SLOTS];
        if (slot->state != EMPTY) {
            tell(slot, LEAVING);
            pthread_join(slot->thread, NULL);
        }
        slot->state = WAITING;
        pthread_create(&slot->thread, NULL, stay, slot);
        pthread_mutex_unlock(&roster);
        /* Most stayers are replaced at once; these must last through an attach. */
        if (turn % SLOTS == 0)
            usleep(turn % 7 * 500);
    }
    return unused;
}

int main(void)
{
    pthread_t creator;
    pthread_create(&creator, NULL, create, NULL);
    for (announce(getpid());;) {
        await_test();
        wants_roster = true;
        pthread_mutex_lock(&roster);
        long count = 0;
        for (struct slot *slot = slots; slot < slots + SLOTS && slot->state != EMPTY;
             slot++, count++)
            tell(slot, TOUCHING);
        pthread_mutex_unlock(&roster);
        wants_roster = false;
        announce(count);
    }
}
