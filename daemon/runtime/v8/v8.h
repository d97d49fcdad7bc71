/* The parts of the runtime's interface (runtime/runtime.h), each in a file of its own. */
#pragma once

#include "runtime/runtime.h"
#include "runtime/v8/layout.h"

/*
 * A frame asks about a function in one of two ways.
 * - `code` is what its closures share. With `details[0]`, which is then also mixed into the
 *   fingerprint, it gets the lines of its bytecode.
 * - Where BPF has not told that, `details[1]` is a closure, which may have gone by now. It must
 *   have the bytecode `details[0]`, unless that is 0.
 * The answer has the function's fingerprint as its `start`.
 */
enum app_code_result v8_read_function(struct memory *memory, const struct interpreter_place *place,
                                      const struct app_frame *frame, struct app_code *code);
/*
 * The owner of optimised code is its function's fingerprint. That of baseline code is its bytecode,
 * and it has positions in that in place of scopes.
 */
enum app_code_result v8_read_code(struct memory *memory, const struct interpreter_place *place,
                                  const struct app_frame *frame, struct compiled_code *code);
enum cut v8_unwind(struct step *step);
