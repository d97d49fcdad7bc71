/* orders: the guide's example. -DROUNDS=14 makes it slower. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifndef ROUNDS
#define ROUNDS 10
#endif

enum { ORDERS = 200000 };
static char *orders[ORDERS];

__attribute__((noinline)) void load(void)
{
    for (long i = 0; i < ORDERS; i++)
        if (asprintf(&orders[i], "order-%ld of customer %ld", i * 7919 % ORDERS, i % 97) < 0)
            exit(1);
}

__attribute__((noinline)) unsigned checksum(const char *text)
{
    unsigned sum = 0;
    for (int round = 0; round < ROUNDS; round++)
        for (const char *at = text; *at; at++)
            sum = (sum * 31 + *at) % 65521;
    return sum;
}

static int compare(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

int main(void)
{
    unsigned sum = 0;
    load();
    qsort((void *)orders, ORDERS, sizeof(*orders), compare);
    for (long i = 0; i < ORDERS; i++)
        sum += checksum(orders[i]);
    return sum == 0;
}
