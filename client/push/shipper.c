#include "push/shipper.h"

#include <libdeflate.h>

#include "base/mem.h"

enum { REMEMBERED = 1 << 19, WAYS = 4 };

int shipper_open(struct shipper *shipper, struct error *error)
{
    shipper->sha256 = EVP_MD_fetch(NULL, "SHA256", NULL);
    shipper->hasher = EVP_MD_CTX_new();
    shipper->compressor = libdeflate_alloc_compressor(1);
    if (!shipper->compressor)
        return fail(error, ENOMEM, "out of memory");
    return shipper->sha256 && shipper->hasher
               ? 0
               : fail(error, ENOTSUP, "OpenSSL offers no SHA-256; check openssl.cnf");
}

void shipper_forget(struct shipper *shipper)
{
    shipper_wait(shipper, &(struct error){0});
    free(TAKE(shipper->sent));
    for (enum table table = 0; table < TABLES; table++)
        buffer_free(&shipper->rows[table]);
}

void shipper_release(struct shipper *shipper)
{
    shipper_forget(shipper);
    EVP_MD_free(shipper->sha256);
    EVP_MD_CTX_free(shipper->hasher);
    libdeflate_free_compressor(shipper->compressor);
    clickhouse_closep(&shipper->server);
}

static void *send_all(void *argument)
{
    struct shipper *shipper = argument;
    for (enum table table = 0; table < TABLES; table++) {
        if (shipper->gzipped[table].len && !shipper->outcome.code)
            tables_insert(shipper->server, table, &shipper->gzipped[table], &shipper->outcome);
        buffer_free(&shipper->gzipped[table]);
    }
    return NULL;
}

int shipper_wait(struct shipper *shipper, struct error *error)
{
    if (shipper->is_sending)
        pthread_join(shipper->thread, NULL);
    shipper->is_sending = false;
    int result = shipper->outcome.code;
    if (result)
        *error = shipper->outcome;
    shipper->outcome.code = 0;
    return result;
}

int shipper_send(struct shipper *shipper, struct error *error)
{
    struct buffer gzipped[TABLES] = {0};
    for (enum table table = 0; table < TABLES; table++) {
        AUTO_BUFFER rows = shipper->rows[table];
        shipper->rows[table] = (struct buffer){0};
        if (!rows.len)
            continue;
        size_t most = libdeflate_gzip_compress_bound(shipper->compressor, rows.len);
        char *room = buffer_extend(&gzipped[table], most);
        buffer_truncate(&gzipped[table], libdeflate_gzip_compress(shipper->compressor, rows.at,
                                                                  rows.len, room, most));
    }
    int result = shipper_wait(shipper, error);
    for (enum table table = 0; table < TABLES; table++) {
        if (result < 0)
            buffer_free(&gzipped[table]);
        shipper->gzipped[table] = gzipped[table];
    }
    TRY(result);
    shipper->is_sending = pthread_create(&shipper->thread, NULL, send_all, shipper) == 0;
    if (!shipper->is_sending)
        send_all(shipper);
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
