/* The runtimes, each of which has a folder of its name here. runtime.h says what that holds. */
#pragma once

#define RUNTIMES(X) X(python) X(ruby) X(php) X(hotspot) X(v8)

#define RUNTIME_NUMBER(name) RUNTIME_##name,
enum { RUNTIME_NONE, RUNTIMES(RUNTIME_NUMBER) RUNTIME_END };
