/* The kernel's names need no inspector where the kernel can be asked for each. */
#pragma once

#include "inspect/inspector.h"

/* Fills in the reply and returns true, unless this is for an inspector after all. */
bool kernel_answer(struct inspection *inspection);
