#include "tools/sdk/c/calls/outlet.h"

#include "tools/sdk/c/calls/descriptor.h"
#include "tools/sdk/c/core/member.h"

#include <sys/param.h>

/* As much as the unary calls return. */
#define CAPTURE_BYTES_MAX MIB

struct outlet outlet_make(struct bothy *client, const struct bothy_streams *streams, unsigned stream) {
    bool is_stdout = stream == BOTHY_STDOUT;
    int fd = is_stdout ? streams->stdout_fd : streams->stderr_fd;
    return (struct outlet){ .client = client,
                            .stream = stream,
                            .fd = streams->use_fds & stream ? fd : -1,
                            .write = is_stdout ? streams->on_stdout : streams->on_stderr,
                            .on_dropped = streams->on_dropped,
                            .context = streams->context };
}

static const char *name_of(const struct outlet *outlet) { return outlet->stream == BOTHY_STDOUT ? "stdout" : "stderr"; }

static int refused(const struct outlet *outlet, struct err *err) {
    return err_set(err, ERR_CANCELED, 0, "the program's callback for %s cancelled the call", name_of(outlet));
}

static int deliver(struct outlet *outlet, struct slice bytes, struct err *err) {
    outlet->offset_bytes += bytes.len;
    if (bytes.len == 0) return 0;
    if (outlet->fd >= 0)
        return descriptor_write(outlet->client, outlet->fd,
                                outlet->stream == BOTHY_STDOUT
                                    ? "the call was cancelled, because its stdout cannot be written"
                                    : "the call was cancelled, because its stderr cannot be written",
                                bytes, err);
    if (outlet->write) return outlet->write(outlet->context, bytes.ptr, bytes.len) == 0 ? 0 : refused(outlet, err);
    size_t kept = MIN(bytes.len, CAPTURE_BYTES_MAX - outlet->captured.len);
    buf_append(&outlet->captured, slice_of(bytes.ptr, kept));
    outlet->dropped_bytes += bytes.len - kept;
    return 0;
}

static int deliver_part(struct outlet *outlet, const Bothy__V1__OutputPart *part, struct err *err) {
    outlet->offset_bytes = part->offset_bytes;
    outlet->dropped_bytes += part->dropped_bytes;
    if (part->dropped_bytes && outlet->on_dropped &&
        outlet->on_dropped(outlet->context, outlet->stream, part->dropped_bytes) != 0)
        return refused(outlet, err);
    return deliver(outlet, slice_of_bytes(part->content), err);
}

int outlet_take(struct outlet *outlet, const void *response, struct err *err) {
    const void *value = member_if_set(response, name_of(outlet));
    if (!value) return 0;
    int rc = member_field(response, name_of(outlet))->type == PROTOBUF_C_TYPE_BYTES
                 ? deliver(outlet, slice_of_bytes(*(const ProtobufCBinaryData *)value), err)
                 : deliver_part(outlet, *(void *const *)value, err);
    return rc < 0 ? -1 : 1;
}

void outlet_free(struct outlet *outlet) { buf_free(&outlet->captured); }
