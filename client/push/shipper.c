#include "push/shipper.h"

#include "base/log.h"
#include "base/mem.h"

int shipper_open(struct shipper *shipper, struct error *error)
{
    shipper->inserter.server = shipper->server;
    shipper->sha256 = EVP_MD_fetch(NULL, "SHA256", NULL);
    shipper->hasher = EVP_MD_CTX_new();
    shipper->compressor = libdeflate_alloc_compressor(1);
    if (!shipper->compressor)
        return fail(error, ENOMEM, "out of memory");
    return shipper->sha256 && shipper->hasher
               ? 0
               : fail(error, ENOTSUP, "OpenSSL offers no SHA-256" CURE "check openssl.cnf");
}

int shipper_check_tables(struct shipper *shipper, struct error *error)
{
    int are_old = tables_are_old(shipper->server, error);
    TRY(are_old);
    if (are_old && !shipper->inserter.has_old_tables)
        log_line("the server's tables are from release 1, so stacks are sent without application "
                 "frames; run 'pmcd-push --init' again, on every server of a cluster");
    shipper->inserter.has_old_tables = are_old;
    return 0;
}

void shipper_forget(struct shipper *shipper)
{
    shipper_wait(shipper, &(struct error){0});
    sent_forget(&shipper->sent);
    for (enum table table = 0; table < TABLES; table++)
        buffer_free(&shipper->rows[table]);
}

void shipper_release(struct shipper *shipper)
{
    shipper_forget(shipper);
    EVP_MD_free(shipper->sha256);
    EVP_MD_CTX_free(shipper->hasher);
    libdeflate_free_compressor(shipper->compressor);
    inserter_release(&shipper->inserter);
    clickhouse_closep(&shipper->server);
}

static void *send_all(void *argument)
{
    struct shipper *shipper = argument;
    for (enum table table = 0; table < TABLES; table++) {
        if (!shipper->outcome.code)
            inserter_send(&shipper->inserter, table, &shipper->inserts[table], &shipper->outcome);
        insert_release(&shipper->inserts[table]);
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
    struct insert inserts[TABLES] = {0};
    for (enum table table = 0; table < TABLES; table++) {
        inserts[table].rows = shipper->rows[table];
        shipper->rows[table] = (struct buffer){0};
        insert_compress(&inserts[table], shipper->compressor);
    }
    int result = shipper_wait(shipper, error);
    for (enum table table = 0; table < TABLES; table++) {
        if (result < 0)
            insert_release(&inserts[table]);
        shipper->inserts[table] = inserts[table];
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
