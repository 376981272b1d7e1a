#include "common/base/err.h"

#include "common/base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static const struct {
    const char *name;
    enum err_code code;
} reasons[ERR_REASON_COUNT] = { [ERR_NONE] = { "", CODE_OK },
#define X(reason, code) [ERR_##reason] = { #reason, CODE_##code },
                                ERR_REASONS(X)
#undef X
};

void err_fill(struct err *err, enum err_reason reason, int errnum, const char *fmt, ...) {
    struct err next = { .reason = reason };
    va_list args;
    va_start(args, fmt);
    (void)vsnprintf(next.text, sizeof next.text, fmt, args);
    va_end(args);
    size_t len = strlen(next.text);
    if (errnum) (void)snprintf(next.text + len, sizeof next.text - len, ": %s", strerror(errnum));
    text_make_printable(next.text);
    *err = next;
}

void err_prefix(struct err *err, const char *fmt, ...) {
    char context[sizeof err->text];
    va_list args;
    va_start(args, fmt);
    (void)vsnprintf(context, sizeof context, fmt, args);
    va_end(args);
    unsigned retry_after_ms = err->retry_after_ms;
    err_set(err, err->reason, 0, "%s: %s", context, err->text);
    err->retry_after_ms = retry_after_ms;
}

enum err_code err_code(enum err_reason reason) { return reasons[reason].code; }

const char *err_code_name(enum err_code code) {
    static const char *const names[] = {
        "ok",        "canceled",       "unknown",           "invalid_argument",   "deadline_exceeded",
        "not_found", "already_exists", "permission_denied", "resource_exhausted", "failed_precondition",
        "aborted",   "out_of_range",   "unimplemented",     "internal",           "unavailable",
        "data_loss", "unauthenticated"
    };
    return names[code <= CODE_UNAUTHENTICATED ? code : CODE_UNKNOWN];
}

const char *err_reason_name(enum err_reason reason) { return reasons[reason].name; }

enum err_reason err_reason_from_wire(const char *name, int code) {
    for (enum err_reason reason = ERR_NONE + 1; reason < ERR_REASON_COUNT; reason++)
        if (strcmp(reasons[reason].name, name) == 0) return reason;
    for (enum err_reason reason = ERR_NONE + 1; reason < ERR_REASON_COUNT; reason++)
        if ((int)reasons[reason].code == code) return reason;
    return ERR_INTERNAL;
}
