/* Arithmetic over named values. A name may have a '-', so operators stand between spaces. */
#pragma once

#include <stddef.h>

struct formula_value {
    const char *name;
    double value;
};

/* Not finite if a name is unknown, its value is NaN, or a divisor is 0. */
double formula_evaluate(const char *formula, const struct formula_value *values, size_t count);
