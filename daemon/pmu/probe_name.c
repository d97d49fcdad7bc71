#include "pmu/probe_name.h"

#include <stdio.h>

#include "base/text.h"

bool probe_name_is(const char *event)
{
    return text_starts(event, "uprobe:") || text_starts(event, "usdt:");
}

static const char *take_part(const char *text, char part[EVENT_LONGEST_NAME])
{
    int length = (int)strcspn(text, ":");
    snprintf(part, EVENT_LONGEST_NAME, "%.*s", length, text);
    return text + length + (text[length] == ':');
}

int probe_name_parse(const char *event, struct probe_name *probe, struct error *error)
{
    *probe = (struct probe_name){0};
    bool is_usdt = text_starts(event, "usdt:");
    const char *rest = take_part(event + strcspn(event, ":") + 1, probe->path);
    text_copy(probe->name, sizeof(probe->name), is_usdt ? take_part(rest, probe->provider) : rest);
    if (*probe->path != '/' || !*probe->name || (is_usdt && !*probe->provider))
        return fail(error, EINVAL,
                    "cannot read the event '%s'" CURE "write it as %s, with a path from /", event,
                    is_usdt ? "usdt:PATH:PROVIDER:NAME" : "uprobe:PATH:FUNCTION");
    return 0;
}
