/* Whose work a task does, by the names that an operator knows. docs/services.md has the rules. */
#pragma once

enum { CONTAINER_ID_DIGITS = 64, CONTAINER_SHORT_ID_DIGITS = 12 };

/* Where the id of its outermost container stands in a cgroup's path, or NULL. */
const char *service_container_id(const char *cgroup);
/* These two give a new string, or NULL. */
char *service_short_container_id(const char *cgroup);
char *service_unit(const char *cgroup);

/* Each is "" where there is none. */
struct service_facts {
    const char *container, *unit, *script, *exe, *comm;
};
/* One of the facts, or its end. */
const char *service_name(struct service_facts facts);
