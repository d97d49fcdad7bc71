/* Keeps a filesystem whose server is dead, such as NFS or FUSE, from holding up an inspector. */
#pragma once

#include "model/module.h"

/* Whether the module's file can be read within a few seconds. Any thread may ask. */
bool file_server_answers(const struct module *module);
