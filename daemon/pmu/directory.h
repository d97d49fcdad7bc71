/* Walking the directories of sysfs, tracefs and cgroups. */
#pragma once

/* Opens the entry with this name, or else the only one that differs from it just in case. */
int directory_open_any_case(int directory, const char *name);
/* Calls `visit` for each entry of a directory whose name does not start with a dot. */
void directory_each(int parent, const char *path,
                    void (*visit)(void *context, int directory, const char *name), void *context);
