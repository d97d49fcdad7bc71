/* Rows that wait to be sent, and the memory of which stacks and frames the server has. */
#pragma once

#include <openssl/evp.h>
#include <pthread.h>

#include "push/inserter.h"
#include "push/sent.h"

struct shipper {
    struct clickhouse *server;
    const char *host;
    uint64_t most_rows;
    int64_t version; /* of the rows being made; it only grows */
    struct buffer rows[TABLES];
    struct sent sent;
    EVP_MD *sha256;
    EVP_MD_CTX *hasher;
    struct libdeflate_compressor *compressor;

    /* While `is_sending`, a thread owns the server and these, and the next rows can be read. */
    bool is_sending;
    pthread_t thread;
    struct inserter inserter;
    struct insert inserts[TABLES];
    struct error outcome;
};

int shipper_open(struct shipper *shipper, struct error *error);
void shipper_release(struct shipper *shipper);
/* Before any row is made: asks which columns the server has. */
int shipper_check_tables(struct shipper *shipper, struct error *error);
/* Waits for the last sending, and if that worked begins to send the rows, which it empties. */
int shipper_send(struct shipper *shipper, struct error *error);
int shipper_wait(struct shipper *shipper, struct error *error);
/* Drops the rows, and what it takes the server to have. It is needed after any failure. */
void shipper_forget(struct shipper *shipper);

/* The first 8 bytes of their SHA-256, so that no program can choose a name that collides. */
uint64_t shipper_hash(struct shipper *shipper, const void *bytes, size_t size);
