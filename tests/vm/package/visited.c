/* The library that visit.c loads. */
#include "workloads/spin.h"

SPINNER(visited)
