#include "tools/sdk/c/core/options.h"

#include "common/base/text.h"

/* Far above any real struct: a larger size was never set. */
#define OPTIONS_BYTES_MAX 4096

int options_read_sized(void *out, size_t out_size, const void *given, struct err *err) {
    memset(out, 0, out_size);
    if (!given) return 0;
    size_t size = *(const size_t *)given;
    if (size < sizeof size || size > OPTIONS_BYTES_MAX)
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "an option struct has size %zu; make it with BOTHY_OPTIONS", size);
    for (size_t i = out_size; i < size; i++)
        if (((const uint8_t *)given)[i])
            return err_set(err, ERR_UNSUPPORTED_VERSION, 0,
                           "the program sets an option that libbothy " BOTHY_VERSION
                           " lacks; install a newer libbothy");
    memcpy(out, given, size < out_size ? size : out_size);
    return 0;
}

int error_publish(const struct err *err, struct bothy_error *error) {
    if (!error) return -1;
    error->code = (int)err_code(err->reason);
    text_copy(error->reason, err_reason_name(err->reason));
    text_copy(error->message, err->text);
    error->retry_after_ms = err->retry_after_ms;
    return -1;
}

const char *bothy_version(void) { return BOTHY_VERSION; }
