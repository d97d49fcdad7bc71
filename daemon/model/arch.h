/* Registers, numbered as DWARF numbers them, with the program counter last. */
#pragma once

#if defined(__x86_64__)
#include "model/arch_x86_64.h"
#elif defined(__aarch64__)
#include "model/arch_arm64.h"
#else
#error "pmcd runs on x86-64 and arm64"
#endif
