/* A function's source lines and instructions, each with its weight. */
#pragma once

#include "pmcctl/binary/program.h"

/* A row of a Code answer. */
struct position {
    uint64_t address; /* a file offset */
    const char *file; /* or NULL */
    int64_t line;
    uint64_t self, total;
};

struct listed {
    char *place;  /* a source file, or the symbol that an instruction is in */
    int64_t line; /* 0 if unknown */
    uint64_t address;
    char *text; /* clean; NULL if the source cannot be read */
    uint64_t self, total;
    char *callee; /* of an instruction, or NULL */
};

typedef VEC(struct position) position_list;
typedef VEC(struct listed) listed_list;

/* When the source was last known to be what ran. */
struct source_age {
    int64_t time_ns;  /* or 0 */
    const char *what; /* that has this time, such as "the binary" */
};

/* The sampled lines and those between them. */
void listing_of_source(position_list *positions, struct source_age age, listed_list *lines);
/* All of each symbol that has samples. `start` is where the function begins if it has no symbol, or
 * 0. */
int listing_of_code(const struct program *program, position_list *positions, uint64_t start,
                    listed_list *instructions, struct error *error);
/* For code that is in no file. */
void listing_of_addresses(position_list *positions, listed_list *instructions);
void listed_list_free(listed_list *list);
