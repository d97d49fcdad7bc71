/* Writes a comparison. */
#pragma once

#include "pmcctl/commands/diff/comparison.h"

void show_text(const struct comparison *comparison);
int show_markdown(const struct comparison *comparison, struct error *error);
void show_json(struct comparison *comparison);
