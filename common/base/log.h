/* One line to stderr for each event: "2026-03-01T12:00:05.123Z warn nodelet: text". Any thread may log.
 * Arguments may hold tenants' text: control characters are replaced, so nobody can forge a line. */
#pragma once

void log_set_program(const char *name); /* Borrowed for good. */
void log_write(const char *level, const char *fmt, ...) __attribute__((format(printf, 2, 3)));

#define log_info(...) log_write("info", __VA_ARGS__)
#define log_warn(...) log_write("warn", __VA_ARGS__)
#define log_error(...) log_write("error", __VA_ARGS__)
