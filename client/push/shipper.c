#include "push/shipper.h"

#include "base/mem.h"

enum { REMEMBERED = 1 << 20, WAYS = 4 };

int shipper_open(struct shipper *shipper, struct error *error)
{
    shipper->sha256 = EVP_MD_fetch(NULL, "SHA256", NULL);
    shipper->hasher = EVP_MD_CTX_new();
    return shipper->sha256 && shipper->hasher
               ? 0
               : fail(error, ENOTSUP, "OpenSSL offers no SHA-256; check openssl.cnf");
}

void shipper_forget(struct shipper *shipper)
{
    free(TAKE(shipper->sent));
    for (enum table table = 0; table < TABLES; table++)
        buffer_free(&shipper->rows[table]);
}

void shipper_release(struct shipper *shipper)
{
    shipper_forget(shipper);
    EVP_MD_free(shipper->sha256);
    EVP_MD_CTX_free(shipper->hasher);
    clickhouse_closep(&shipper->server);
}

int shipper_send(struct shipper *shipper, struct error *error)
{
    for (enum table table = 0; table < TABLES; table++) {
        if (shipper->rows[table].len)
            TRY(tables_insert(shipper->server, table, &shipper->rows[table], error));
        buffer_free(&shipper->rows[table]);
    }
    return 0;
}

uint64_t shipper_hash(struct shipper *shipper, const void *bytes, size_t size)
{
    uint64_t digest[EVP_MAX_MD_SIZE / sizeof(uint64_t)];
    if (!EVP_DigestInit_ex2(shipper->hasher, shipper->sha256, NULL) ||
        !EVP_DigestUpdate(shipper->hasher, bytes, size) ||
        !EVP_DigestFinal_ex(shipper->hasher, (unsigned char *)digest, NULL))
        abort(); /* only for want of memory */
    return digest[0];
}

/* Forgetting costs only a row that the server merges away. */
bool shipper_is_news(struct shipper *shipper, uint64_t hash, uint16_t day)
{
    shipper->sent = shipper->sent ?: mem_zeroed(REMEMBERED, sizeof(*shipper->sent));
    uint64_t key = hash ^ ((uint64_t)day << 48),
             *set = &shipper->sent[hash % (REMEMBERED / WAYS) * WAYS];
    size_t way = 0;
    while (way < WAYS - 1 && set[way] != key)
        way++;
    bool is_news = set[way] != key || !key;
    memmove(set + 1, set, way * sizeof(*set));
    set[0] = key;
    return is_news;
}
