#include "query/identity.h"

#include "base/text.h"
#include "format/service.h"

static const char *const key_names[IDENTITY_KEYS] = {"exe", "service", "unit", "container"};

struct identity_filter identity_filter_of(const Pmcd__Filter *filter)
{
    const ProtobufCBinaryData typed[IDENTITY_KEYS] = {filter->exe, filter->service, filter->unit,
                                                      filter->container};
    struct identity_filter made = {0};
    for (enum identity_key key = 0; key < IDENTITY_KEYS; key++) {
        struct buffer clean = {0};
        if (typed[key].len)
            text_add_clean(&clean, typed[key].data, typed[key].len);
        made.globs[key] = clean.at;
        made.is_exact[key] = wire_is_exact(filter, PMCD__REPORT__BY__EXE + key);
    }
    return made;
}

bool identity_filter_is_set(const struct identity_filter *filter)
{
    for (enum identity_key key = 0; key < IDENTITY_KEYS; key++)
        if (filter->globs[key])
            return true;
    return false;
}

/* Takes over the text, which may be NULL. */
static uint32_t keep(struct intern *texts, char *text)
{
    uint32_t number = text && *text ? intern_text(texts, text) : 0;
    free(text);
    return number;
}

struct identity identity_find(struct identity_filter *filter, struct intern *texts,
                              struct identity_facts facts)
{
    uint64_t both = map_get(&filter->of_cgroups, facts.cgroup, 0);
    if (!both) {
        const char *cgroup = intern_get(texts, facts.cgroup);
        both = (uint64_t)keep(texts, service_unit(cgroup)) << 32;
        both |= keep(texts, service_short_container_id(cgroup)) + 1;
        map_put(&filter->of_cgroups, facts.cgroup, 0, both);
    }
    uint32_t unit = both >> 32, container = facts.container ?: (uint32_t)both - 1;
    const char *service = service_name((struct service_facts){
        intern_get(texts, container), intern_get(texts, unit), intern_get(texts, facts.script),
        intern_get(texts, facts.exe), intern_get(texts, facts.comm)});
    return (struct identity){
        {facts.exe, *service ? intern_text(texts, service) : 0, unit, container}};
}

/* People leave out a unit's ending, a program's directory and a container's pod. */
static bool fits(const char *glob, const char *name)
{
    if (text_matches(glob, name) || text_matches(glob, text_basename(name)))
        return true;
    AUTO_FREE char *stem = text_ends(name, ".service") || text_ends(name, ".scope")
                               ? mem_strndup(name, strrchr(name, '.') - name)
                               : NULL;
    return stem && text_matches(glob, stem);
}

static void note_refusal(struct identity_filter *filter, enum identity_key key, uint32_t name)
{
    for (size_t i = 0; i < LENGTH(filter->refused[key]); i++)
        if ((filter->refused[key][i] = filter->refused[key][i] ?: name) == name)
            return;
}

bool identity_passes(struct identity_filter *filter, const struct intern *texts,
                     struct identity identity)
{
    bool passes = true;
    for (enum identity_key key = 0; key < IDENTITY_KEYS; key++) {
        uint32_t name = identity.of[key];
        if (!filter->globs[key] || (name && (filter->is_exact[key] ? text_equal : fits)(
                                                filter->globs[key], intern_get(texts, name)))) {
            filter->has_fitted[key] = true;
        } else {
            note_refusal(filter, key, name);
            passes = false;
        }
    }
    return passes;
}

char *identity_hint(const struct identity_filter *filter, const struct intern *texts)
{
    for (enum identity_key key = 0; key < IDENTITY_KEYS && filter->of_cgroups.count; key++) {
        if (!filter->globs[key] || filter->has_fitted[key])
            continue;
        const uint32_t *refused = filter->refused[key];
        struct buffer hint = {0};
        buffer_printf(&hint, "nothing that was measured has a%s %s like '%s'",
                      key == IDENTITY_EXE ? "n" : "", key_names[key], filter->globs[key]);
        for (size_t i = 0; i < LENGTH(filter->refused[key]) && refused[i]; i++)
            buffer_printf(&hint, "%s%s", i ? ", " : "; there is ", intern_get(texts, refused[i]));
        if (*refused)
            buffer_printf(&hint, " (--by %s lists all)", key_names[key]);
        return hint.at;
    }
    return NULL;
}

void identity_filter_release(struct identity_filter *filter)
{
    for (enum identity_key key = 0; key < IDENTITY_KEYS; key++)
        free(filter->globs[key]);
    map_free(&filter->of_cgroups);
}
