#include "common/base/log.h"

#include "common/base/clock.h"

#include "common/base/buf.h"
#include "common/base/mem.h"
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>

static const char *program = "bothy";
static bool is_json, is_quiet;
static _Thread_local bool is_holding;
static _Thread_local struct buf held;

void log_set_program(const char *name) { program = name; }

void log_set_style(bool as_json, bool only_trouble) {
    is_json = as_json;
    is_quiet = only_trouble;
}

static void write_held(void) {
    if (held.len) (void)fwrite(held.ptr, 1, held.len, stderr);
    buf_free(&held);
}

void log_hold(bool holds) {
    is_holding = holds;
    if (!holds) write_held();
}

static void add_field(struct buf *line, const char *name, const char *value) {
    char text[1024];
    text_copy(text, value);
    text_make_printable(text);
    bool is_quoted = is_json || strpbrk(text, " \"\\=");
    buf_printf(line, is_json ? ",\"%s\":%s" : " %s=%s", name, is_quoted ? "\"" : "");
    for (const char *c = text; *c; c++) {
        if (*c == '"' || *c == '\\') buf_append(line, slice_str("\\"));
        buf_append(line, slice_of(c, 1));
    }
    if (is_quoted) buf_append(line, slice_str("\""));
}

void log_write(const char *level, const char *const *fields, const char *fmt, ...) {
    if (is_quiet && text_equal(level, "info")) return;
    char text[1024];
    va_list args;
    va_start(args, fmt);
    (void)vsnprintf(text, sizeof text, fmt, args);
    va_end(args);
    text_make_printable(text);
    struct short_text now = clock_format(clock_wall_us() / 1000 * 1000);
    scoped(buf_free) struct buf line = { 0 };
    if (is_json) {
        buf_printf(&line, "{\"time\":\"%s\",\"level\":\"%s\",\"program\":\"%s\"", now.text, level, program);
        add_field(&line, "message", text);
    } else {
        buf_printf(&line, "%s %s %s: %s", now.text, level, program, text);
    }
    for (; fields && *fields; fields += 2)
        if (fields[1][0]) add_field(&line, fields[0], fields[1]);
    buf_append(&line, slice_str(is_json ? "}\n" : "\n"));
    if (held.len + line.len > PIPE_BUF) write_held(); /* A larger write could be mixed with another program's. */
    buf_append(&held, buf_slice(&line));
    if (!is_holding || !text_equal(level, "info")) write_held();
}
