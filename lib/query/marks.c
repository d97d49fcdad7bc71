#include "query/marks.h"

#include "base/scope.h"
#include "query/wait_time.h"

bool marks_apply(const struct selection *selection)
{
    const char *event = selection_text(selection, selection->event), *colon = strchr(event, ':');
    bool may_be_tracepoint = colon && strlen(colon) > strlen(":ukpp");
    return wait_time_applies(selection) || text_equal(event, SCHEMA_SYSCALL) || may_be_tracepoint;
}

bool marks_is_mark(const struct profile *profile, uint32_t node)
{
    static const char *const modules[] = {SCHEMA_MARK_OF_WAIT,   SCHEMA_MARK_OF_WAKER,
                                          SCHEMA_MARK_OF_CALL,   SCHEMA_MARK_OF_ERROR,
                                          SCHEMA_MARK_OF_FIELDS, SCHEMA_MARK_OF_STATE};
    const char *module = node ? profile_text(profile, profile_location(profile, node)->module) : "";
    for (size_t i = 0; *module == '[' && i < LENGTH(modules); i++)
        if (text_equal(module, modules[i]))
            return true;
    return false;
}

const struct location *marks_find(const struct profile *profile, uint32_t leaf, const char *module)
{
    for (uint32_t node = leaf; marks_is_mark(profile, node); node = profile->nodes.at[node].parent)
        if (text_equal(profile_text(profile, profile_location(profile, node)->module), module))
            return profile_location(profile, node);
    return NULL;
}

uint32_t marks_system_call(struct profile *profile, uint32_t leaf)
{
    const struct location *mark = marks_find(profile, leaf, SCHEMA_MARK_OF_CALL);
    const char *name = mark ? profile_text(profile, mark->function) : "";
    return strlen(name) > 2 ? intern_bytes(&profile->selection.texts, name + 1, strlen(name) - 2)
                            : 0;
}

/* The end of the JSON number, word or string that begins there. */
static const char *end_of_value(const char *at)
{
    if (*at != '"')
        return at + strcspn(at, ",}");
    for (at++; *at && *at != '"'; at++)
        at += *at == '\\' && at[1];
    return at + (*at != '\0');
}

/* The object is flat, has no spaces, and its strings need only their backslashes taken out. */
uint32_t marks_field(struct profile *profile, uint32_t leaf)
{
    const struct location *mark = marks_find(profile, leaf, SCHEMA_MARK_OF_FIELDS);
    AUTO_FREE char *key = mem_printf("\"%s\":", profile->selection.field ?: "");
    for (const char *at = mark ? profile_text(profile, mark->function) : ""; *at && at[1];) {
        const char *value = end_of_value(++at);
        value += *value == ':';
        const char *end = end_of_value(value);
        if (text_starts(at, key)) {
            AUTO_BUFFER text = {0};
            bool is_quoted = *value == '"';
            for (value += is_quoted; value < end - is_quoted; value++)
                buffer_add(&text, value += *value == '\\', 1);
            return intern_text(&profile->selection.texts, text.len ? text.at : "\"\"");
        }
        at = end;
    }
    return 0;
}
