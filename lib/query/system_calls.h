/* A report by system call: how many, how many failed, and how long they took. */
#pragma once

#include "query/query.h"

int system_calls_serve(const struct query *query, const Pmcd__Report *request);
