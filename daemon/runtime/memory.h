/*
 * Reading a profiled process's memory, alike in the BPF program and in an inspector, so that a
 * runtime's fingerprint is written once. What cannot be read comes as zeros.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { BLOCK_SIZE = 256 };

/* A copy of the start of a structure. Each read costs much more than its bytes do. */
struct block {
    uint8_t bytes[BLOCK_SIZE + sizeof(uint64_t)];
} __attribute__((aligned(8)));

struct memory {
    int fd;                     /* in an inspector, of /proc/PID/mem */
    uint64_t process;           /* likewise: a number that stands for it */
    struct memory_cache *cache; /* likewise, or NULL */
    struct block text;          /* for memory_hash */
};

#ifdef __bpf__
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

/* The kernel verifies a function that is not static once, and not at each call. It then needs every
 * pointer among the arguments to be checked. */
#define SHARED_FUNCTION __attribute__((noinline))
#define SHARED_INLINE static inline __attribute__((always_inline))
/* Or the compiler drops a check of bounds that it can do without, and the verifier cannot. */
#define KEEP_BOUNDS(variable) __asm__ volatile("" : "+r"(variable))

SHARED_INLINE bool memory_read(const struct memory *memory, void *to, uint64_t size,
                               uint64_t address)
{
    (void)memory;
    return bpf_probe_read_user(to, size, (const void *)address) == 0;
}
#else
#define SHARED_FUNCTION static inline
#define SHARED_INLINE static inline
#define KEEP_BOUNDS(variable) (void)(variable)

/* Each read is a system call, and objects lie close together. */
enum { MEMORY_LINE = 1024, MEMORY_LINES = 256 };
struct memory_cache {
    uint64_t tags[MEMORY_LINES]; /* 1 + the address of each, or 0 */
    uint8_t lines[MEMORY_LINES][MEMORY_LINE];
};

struct buffer;
bool memory_read(const struct memory *memory, void *to, uint64_t size, uint64_t address);
/* Appends so many bytes, or nothing. The caller bounds the size. */
bool memory_append(const struct memory *memory, struct buffer *to, uint64_t size, uint64_t address);
#endif

SHARED_INLINE uint64_t memory_u64(const struct memory *memory, uint64_t address)
{
    uint64_t value;
    memory_read(memory, &value, sizeof(value), address);
    return value;
}

SHARED_INLINE uint32_t memory_u32(const struct memory *memory, uint64_t address)
{
    uint32_t value;
    memory_read(memory, &value, sizeof(value), address);
    return value;
}

SHARED_INLINE bool block_read(const struct memory *memory, struct block *block, uint64_t size,
                              uint64_t address)
{
    KEEP_BOUNDS(size);
    return address && size <= BLOCK_SIZE && memory_read(memory, block->bytes, size, address);
}

SHARED_INLINE uint64_t block_u64(const struct block *block, uint64_t offset)
{
    return *(const uint64_t __attribute__((may_alias)) *)&block->bytes[offset & (BLOCK_SIZE - 8)];
}

SHARED_INLINE uint32_t block_u32(const struct block *block, uint64_t offset)
{
    return *(const uint32_t __attribute__((may_alias)) *)&block->bytes[offset & (BLOCK_SIZE - 4)];
}

SHARED_INLINE uint8_t block_u8(const struct block *block, uint64_t offset)
{
    return block->bytes[offset & (BLOCK_SIZE - 1)];
}

/* Never 0. It need not resist forging: a process that makes two collide misnames only itself. */
SHARED_INLINE uint64_t hash_add(uint64_t hash, uint64_t value)
{
    hash = (hash ^ value) * 0x9e3779b97f4a7c15U;
    return (hash ^ hash >> 29) | UINT64_C(1) << 63;
}

/* Adds the size, and the last BLOCK_SIZE of those bytes. 0 if they cannot be read, or `hash` is 0.
 */
SHARED_FUNCTION uint64_t memory_hash(struct memory *memory, uint64_t hash, uint64_t address,
                                     uint64_t size)
{
    uint64_t taken = size < BLOCK_SIZE ? size : BLOCK_SIZE;
    if (!memory || !hash || !block_read(memory, &memory->text, taken, address + size - taken))
        return 0;
    hash = hash_add(hash, size);
    for (uint64_t at = 0; at < BLOCK_SIZE && at < taken; at += 8) {
        uint64_t beyond = taken - at < 8 ? 8 - (taken - at) : 0;
        hash = hash_add(hash, block_u64(&memory->text, at) << 8 * beyond);
    }
    return hash;
}

/*
 * The BPF program cannot read a page that the process has not touched, such as one of shared code
 * in a new worker. It then makes do with a fingerprint of the addresses where the names are.
 */
struct fingerprint {
    uint64_t of_names, of_addresses; /* each 0 if it could not be had */
};

SHARED_INLINE uint64_t fingerprint_best(struct fingerprint fingerprint)
{
    return fingerprint.of_names ?: fingerprint.of_addresses;
}

SHARED_INLINE bool fingerprint_is(struct fingerprint fingerprint, uint64_t taken)
{
    return taken && (taken == fingerprint.of_names || taken == fingerprint.of_addresses);
}
