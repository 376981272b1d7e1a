/* One line to stderr for each event: "2026-03-01T12:00:05.123Z warn nodelet: text name=value", or the same as a JSON
 * object. Any thread may log. Arguments may hold tenants' text: control characters are replaced, so nobody can forge a
 * line. */
#pragma once

#include <stdbool.h>

/* These two are for the start, before there are threads. */
void log_set_program(const char *name); /* Borrowed for good. */
void log_set_style(bool as_json, bool only_trouble);

/* While it holds, this thread's lines of info wait, so that answers leave first. A crash loses them. */
void log_hold(bool holds);
/* `fields` is NULL, or has names and values in turn and ends with NULL. An empty value is left out. */
void log_write(const char *level, const char *const *fields, const char *fmt, ...)
    __attribute__((format(printf, 3, 4)));

#define log_info(...) log_write("info", 0, __VA_ARGS__)
#define log_warn(...) log_write("warn", 0, __VA_ARGS__)
#define log_error(...) log_write("error", 0, __VA_ARGS__)
