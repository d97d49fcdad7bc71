/* Attaches to running processes without stopping them, missing no thread and taking none twice. */
#pragma once

#include "pmu/contexts.h"

int attach_targets(struct contexts *contexts, struct error *error);
