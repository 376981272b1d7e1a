#include "tools/sdk/c/core/status.h"

#include "common/base/text.h"
#include "tools/sdk/c/core/options.h"

#include <ctype.h>
#include <limits.h>
#include <stdlib.h>

/* gRPC asks that a broken escape be kept as it is. */
static void percent_decode(const char *text, struct buf *out) {
    while (*text) {
        uint8_t byte = (uint8_t)*text++;
        if (byte == '%' && isxdigit((uint8_t)text[0]) && isxdigit((uint8_t)text[1])) {
            byte = (uint8_t)strtoul((char[]){ text[0], text[1], '\0' }, NULL, 16) ?: '?';
            text += 2;
        }
        buf_append(out, slice_of(&byte, 1));
    }
}

/* gRPC's own field is the finer. A negative one, which means "do not", and an HTTP date both count as none. */
static unsigned read_retry_ms(struct http_fields fields) {
    uint64_t amount;
    const char *pushback = http_field(fields, "grpc-retry-pushback-ms");
    if (!text_parse_u64(pushback ?: http_field(fields, "retry-after") ?: "", &amount)) return 0;
    unsigned unit_ms = pushback ? 1 : 1000;
    return amount > UINT_MAX / unit_ms ? UINT_MAX : (unsigned)amount * unit_ms;
}

int status_read(struct http_fields fields, struct bothy_error *ret_exact, struct err *err) {
    uint64_t code;
    if (!text_parse_u64(http_field(fields, "grpc-status") ?: "", &code) || code > CODE_UNAUTHENTICATED) {
        err_set(err, ERR_UNAVAILABLE, 0, "the answer ended without a gRPC status; check any proxy before the cluster");
        return error_publish(err, ret_exact);
    }
    if (code == CODE_OK) return 0;

    struct buf message = { 0 };
    percent_decode(http_field(fields, "grpc-message") ?: "the cluster refused the call and gave no cause", &message);
    const char *reason = http_field(fields, "bothy-reason") ?: "";
    err_set(err, err_reason_from_wire(reason, (int)code), 0, "%s", buf_cstr(&message));
    buf_free(&message);
    err->retry_after_ms = read_retry_ms(fields);

    error_publish(err, ret_exact);
    ret_exact->code = (int)code;
    size_t len = strspn(reason, "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_");
    if (len > 0 && len < sizeof ret_exact->reason && !reason[len]) text_copy(ret_exact->reason, reason);
    return -1;
}
