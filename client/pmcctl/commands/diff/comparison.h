/* What diff has found, in a form that text, Markdown and JSON share. */
#pragma once

#include "pmcctl/commands/diff/sides.h"
#include "pmcctl/print/grid.h"

/* A sentence that begins with a name from the profile, which may be NULL. */
struct finding {
    char *name, *text;
    char *other_name; /* follows the text, or NULL */
};
typedef VEC(struct finding) finding_list;

/* Empty when zeroed. */
struct comparison {
    const struct options *options;
    struct sides sides;
    struct answer answer; /* of samples, the flat table; of counts, the second side's */
    struct answer base_counts, tree;
    const Pmcd__Summary *base, *summary;
    struct grid grid;
    size_t rows; /* before the limit */
    finding_list blamed, failures, warnings;
};

/* The names are copied, and shortened. */
__attribute__((format(printf, 4, 5))) void findings_add(finding_list *findings, const char *name,
                                                        const char *other_name, const char *format,
                                                        ...);
/* A new string. */
char *finding_text(const struct finding *finding);
void comparison_release(struct comparison *comparison);

/* In percent. */
double comparison_growth(double before, double after);
/* A weight of the base, as it would be over a window as long as the other. */
double comparison_scaled(const struct comparison *comparison, int64_t weight);
double comparison_total_growth(const struct comparison *comparison);
/* Three standard errors of that. */
double comparison_total_noise(const struct comparison *comparison);
bool comparison_is_of_waits(const struct comparison *comparison);
/* Adds the cells WEIGHT and GROWTH. */
void comparison_add_change(const struct comparison *comparison, struct grid *grid, int64_t before,
                           int64_t after);
/* A new string with a row's name. */
char *comparison_name(const struct answer *answer, const Pmcd__Row *row, size_t file_width);
enum { COMPARISON_FILE_WIDTH = 24 };
