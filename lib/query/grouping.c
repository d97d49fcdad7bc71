#include "query/grouping.h"

#include <stdio.h>
#include <strings.h>

#include "base/text.h"

static const struct {
    const char *word;
    Pmcd__Report__By key;
} perf_words[] = {
    {"sym", PMCD__REPORT__BY__FUNCTION}, {"symbol", PMCD__REPORT__BY__FUNCTION},
    {"dso", PMCD__REPORT__BY__MODULE},   {"srcline", PMCD__REPORT__BY__LINE},
    {"pid", PMCD__REPORT__BY__PROCESS},  {"tgid", PMCD__REPORT__BY__PROCESS},
    {"tid", PMCD__REPORT__BY__THREAD},
};

bool grouping_has(const struct grouping *grouping, Pmcd__Report__By key)
{
    for (size_t i = 0; i < grouping->count; i++)
        if (grouping->keys[i] == key)
            return true;
    return false;
}

bool grouping_has_code(const struct grouping *grouping)
{
    for (size_t i = 0; i < grouping->count; i++)
        if (grouping_key_is_code(grouping->keys[i]))
            return true;
    return false;
}

/* A line has its function and a function its module, so only the finest of those is kept. */
static int add(struct grouping *grouping, Pmcd__Report__By key, struct error *error)
{
    if ((unsigned)key > PMCD__REPORT__BY__FIELD)
        return fail(error, ENOTSUP, "this version cannot report by that" CURE "upgrade it");
    for (Pmcd__Report__By *known = grouping->keys; known < grouping->keys + grouping->count;
         known++) {
        if (*known != key && !(grouping_key_is_code(*known) && grouping_key_is_code(key)))
            continue;
        if (*known == PMCD__REPORT__BY__MODULE || key == PMCD__REPORT__BY__LINE)
            *known = key;
        return 0;
    }
    if (grouping->count == GROUPING_MOST_KEYS)
        return fail(error, EINVAL, "rows can have at most %d keys" CURE "filter by the others",
                    GROUPING_MOST_KEYS);
    grouping->keys[grouping->count++] = key;
    return 0;
}

static int find_key(const char *what, const char *word, struct error *error)
{
    for (size_t i = 0; i < LENGTH(perf_words); i++)
        if (strcasecmp(word, perf_words[i].word) == 0)
            return perf_words[i].key;
    return units_choose(what, word, REPORT_BY, error);
}

int grouping_parse(const char *what, const char *text, struct grouping *grouping,
                   struct error *error)
{
    AUTO_FREE char *copy = mem_strdup(text);
    *grouping = (struct grouping){0};
    for (char *rest = copy, *word; (word = strsep(&rest, ","));) {
        /* Rows are always in the order of perf's `overhead`. */
        if (strcasecmp(word, "overhead") == 0 && (rest || grouping->count))
            continue;
        const char *field = text_starts(word, "field:") ? word + strlen("field:") : NULL;
        int key = field ? PMCD__REPORT__BY__FIELD : find_key(what, word, error);
        TRY(key);
        if (key == PMCD__REPORT__BY__FIELD && (!field || !*field || *grouping->field))
            return fail(error, EINVAL, "%s takes one field, as in field:prev_comm", what);
        if (field)
            text_copy(grouping->field, sizeof(grouping->field), field);
        TRY(add(grouping, key, error));
    }
    return 0;
}

int grouping_check(Pmcd__Report__By first, const Pmcd__Report__By *rest, size_t count,
                   struct grouping *grouping, struct error *error)
{
    *grouping = (struct grouping){0};
    TRY(add(grouping, first, error));
    for (size_t i = 0; i < count; i++)
        TRY(add(grouping, rest[i], error));
    return 0;
}

struct short_text grouping_key_name(Pmcd__Report__By key)
{
    const char *word = REPORT_BY;
    for (unsigned passed = 0; passed < key; passed++)
        word += strcspn(word, "|") + 1;
    struct short_text name;
    snprintf(name.text, sizeof(name.text), "%.*s", (int)strcspn(word, "|"), word);
    return name;
}
