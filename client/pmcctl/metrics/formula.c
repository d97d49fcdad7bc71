#include "pmcctl/metrics/formula.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

struct reader {
    const char *at;
    const struct formula_value *values;
    size_t count;
};

/* Takes the next character if it is one of these, and returns it. Else 0. */
static char take(struct reader *in, const char *wanted)
{
    in->at += strspn(in->at, " ");
    if (!*in->at || !strchr(wanted, *in->at))
        return 0;
    return *in->at++;
}

static double read_sum(struct reader *in);

static double read_operand(struct reader *in)
{
    if (take(in, "(")) {
        double value = read_sum(in);
        return take(in, ")") ? value : NAN;
    }
    const char *word = in->at;
    size_t length = strcspn(word, " )");
    in->at += length;
    if (isdigit((unsigned char)*word))
        return strtod(word, NULL);
    for (const struct formula_value *each = in->values; each < in->values + in->count; each++)
        if (strlen(each->name) == length && strncmp(each->name, word, length) == 0)
            return each->value;
    return NAN;
}

static double read_product(struct reader *in)
{
    double value = read_operand(in);
    for (char sign; (sign = take(in, "*/"));)
        value = sign == '*' ? value * read_operand(in) : value / read_operand(in);
    return value;
}

static double read_sum(struct reader *in)
{
    double value = read_product(in);
    for (char sign; (sign = take(in, "+-"));)
        value += sign == '+' ? read_product(in) : -read_product(in);
    return value;
}

double formula_evaluate(const char *formula, const struct formula_value *values, size_t count)
{
    return read_sum(&(struct reader){formula, values, count});
}
