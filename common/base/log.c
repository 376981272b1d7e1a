#include "common/base/log.h"

#include "common/base/clock.h"

#include <stdarg.h>
#include <stdio.h>

static const char *program = "bothy";

void log_set_program(const char *name) { program = name; }

void log_write(const char *level, const char *fmt, ...) {
    char text[1024];
    va_list args;
    va_start(args, fmt);
    (void)vsnprintf(text, sizeof text, fmt, args);
    va_end(args);
    text_make_printable(text);
    (void)fprintf(stderr, "%s %s %s: %s\n", clock_format(clock_wall_us() / 1000 * 1000).text, level, program, text);
}
