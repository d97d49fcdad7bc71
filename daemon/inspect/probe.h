/* Keeps a filesystem whose server is dead, such as NFS or FUSE, from holding up an inspector. */
#pragma once

#include "inspect/module.h"

/* Whether the module's file can be read within a few seconds. Any thread may ask. */
bool probe_answers(const struct module *module);
