#include "tools/cli/frame/output.h"

#include "common/base/mem.h"
#include "common/base/text.h"

#include <stdarg.h>

#define COLUMN_GAP 2
#define FIELD_NAME_WIDTH 13

__attribute__((format(printf, 1, 0))) static char *printable(const char *fmt, va_list args) {
    char *text;
    if (vasprintf(&text, fmt, args) < 0) abort();
    text_make_printable(text);
    return text;
}

void output_line(const char *fmt, ...) {
    va_list args;
    va_start(args, fmt);
    scoped(drop_mem) char *text = printable(fmt, args);
    va_end(args);
    puts(text);
}

void output_note(const char *fmt, ...) {
    va_list args;
    va_start(args, fmt);
    scoped(drop_mem) char *text = printable(fmt, args);
    va_end(args);
    (void)fflush(stdout); /* Keeps the order where both go to one file. */
    (void)fprintf(stderr, "%s\n", text);
}

void output_field(const char *name, const char *fmt, ...) {
    va_list args;
    va_start(args, fmt);
    scoped(drop_mem) char *text = printable(fmt, args);
    va_end(args);
    if (text[0]) printf("%s:%*s%s\n", name, FIELD_NAME_WIDTH - (int)strlen(name), "", text);
}

void output_fields(const char *name, const char *const *values) {
    for (; *values; values++) output_field(name, "%s", *values);
}

void output_words(const char *name, const char *const *words) {
    scoped(drop_mem) char *text = output_join(words, " ");
    output_field(name, "%s", text);
}

void output_text(const char *text, size_t size) {
    static int is_terminal = -1;
    if (is_terminal < 0) is_terminal = isatty(STDOUT_FILENO);
    scoped(drop_mem) char *safe = is_terminal ? mem_copy(text, size) : NULL;
    for (size_t at = 0; safe && at < size; at += strlen(safe + at) + 1) text_make_printable(safe + at);
    for (size_t i = 0; safe && i < size; i++) {
        bool ends_line = text[i] == '\n' || (text[i] == '\r' && i + 1 < size && text[i + 1] == '\n');
        safe[i] = ends_line || text[i] == '\t' ? text[i] : safe[i] ?: '?';
    }
    (void)fwrite(safe ?: text, 1, size, stdout);
}

char *output_join(const char *const *list, const char *separator) {
    scoped(buf_free) struct buf text = { 0 };
    for (size_t i = 0; list[i]; i++) buf_printf(&text, "%s%s", i ? separator : "", list[i]);
    return mem_strdup(buf_cstr(&text));
}

static void write_json(FILE *file, json_t *value) {
    /* ASCII, because JSON lets through control characters above it that terminals obey. */
    scoped(drop_mem) char *text = json_dumps(value, JSON_COMPACT | JSON_ENSURE_ASCII);
    json_decref(value);
    (void)fprintf(file, "%s\n", text ?: "null");
}

void output_json(json_t *value) { write_json(stdout, value); }

void output_error(const struct err *err, bool json) {
    if (json) {
        json_t *value = json_pack("{ss ss ss}", "code", err_code_name(err_code(err->reason)), "reason",
                                  err_reason_name(err->reason), "message", err->text);
        if (err->retry_after_ms) json_object_set_new(value, "retryAfterMs", json_integer(err->retry_after_ms));
        write_json(stderr, value);
    } else if (err->retry_after_ms && !strstr(err->text, "try again in ")) {
        output_note("bothy: %s (try again in %g s)", err->text, err->retry_after_ms / 1000.0);
    } else {
        output_note("bothy: %s", err->text);
    }
}

int err_from_sdk(struct err *err, const struct bothy_error *error) {
    err_set(err, err_reason_from_wire(error->reason, error->code), 0, "%s", error->message);
    err->retry_after_ms = (unsigned)error->retry_after_ms;
    return -1;
}

void table_add(struct table *table, const char *fmt, ...) {
    table->cells = mem_resize(table->cells, table->count + 1, sizeof *table->cells);
    va_list args;
    va_start(args, fmt);
    scoped(drop_mem) char *text = printable(fmt, args);
    va_end(args);
    table->cells[table->count++] = mem_strdup(text[0] ? text : "-"); /* Or awk would miscount the columns. */
}

void table_add_list(struct table *table, const char *const *list) {
    scoped(drop_mem) char *text = output_join(list, ",");
    table_add(table, "%s", text);
}

void table_heading(struct table *table, const char *names) {
    for (size_t len; (len = strcspn(names, " ")) > 0; names += len + (names[len] == ' '))
        table_add(table, "%.*s", (int)len, names);
}

static size_t count_characters(const char *text) {
    size_t count = 0;
    for (; *text; text++) count += (*text & 0xc0) != 0x80;
    return count;
}

void table_print(struct table *table) {
    scoped(drop_mem) size_t *widths = mem_alloc(table->columns, sizeof *widths);
    for (size_t i = 0; i < table->count; i++) {
        size_t width = count_characters(table->cells[i]), column = i % table->columns;
        if (width > widths[column]) widths[column] = width;
    }
    for (size_t i = 0; i < table->count; i++) {
        size_t column = i % table->columns;
        bool hidden = (column == 0 && table->hide_first) || (i < table->columns && table->hide_heading);
        if (!hidden && column + 1 == table->columns)
            puts(table->cells[i]);
        else if (!hidden)
            printf("%s%*s", table->cells[i], (int)(widths[column] - count_characters(table->cells[i]) + COLUMN_GAP),
                   "");
        free(table->cells[i]);
    }
    free(take_ptr(&table->cells));
    table->count = 0;
}
