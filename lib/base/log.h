#pragma once

/* Writes "PROGRAM: message" to stderr as one line, free of control bytes. Any thread may call it.
 */
__attribute__((format(printf, 1, 2))) void log_line(const char *format, ...);
