#include "nodelet/tree/program/channel.h"

#include "common/base/fs.h"

#include <errno.h>

#define READ_BYTES (256 * KIB)

static int read_frame(struct channel *channel, struct frame *ret_frame, struct err *err) {
    for (;;) {
        int found = frame_parse(buf_slice(&channel->in), MESSAGE_BYTES_MAX, ret_frame, err);
        if (found != 0) return found;
        ssize_t got = TEMP_FAILURE_RETRY(read(channel->fd, buf_reserve(&channel->in, READ_BYTES), READ_BYTES));
        if (got <= 0) return err_set(err, ERR_CANCELED, got < 0 ? errno : 0, "the nodelet has stopped sending");
        channel->in.len += (size_t)got;
    }
}

int channel_receive(struct channel *channel, const ProtobufCMessageDescriptor *type, void *ret_request,
                    struct err *err) {
    struct frame frame;
    message_free(take_ptr(&channel->request));
    if (read_frame(channel, &frame, err) < 0) return -1;
    if (frame.type != FRAME_MESSAGE) return 0;
    if (!(channel->request = message_unpack(type, frame.body, err))) return -1;
    buf_consume(&channel->in, FRAME_HEAD_BYTES + frame.body.len);
    memcpy(ret_request, &channel->request, sizeof channel->request);
    return 1;
}

int channel_send(struct channel *channel, struct slice packed, struct err *err) {
    frame_append(&channel->out, FRAME_MESSAGE, packed);
    int written = fs_write_all(channel->fd, buf_slice(&channel->out));
    buf_consume(&channel->out, channel->out.len);
    return written < 0 ? err_set(err, ERR_CANCELED, errno, "the nodelet has stopped reading") : 0;
}

void channel_close(struct channel *channel, const struct err *result) {
    frame_append_close(&channel->out, result);
    (void)fs_write_all(channel->fd, buf_slice(&channel->out));
    message_free(take_ptr(&channel->request));
    buf_free(&channel->in);
    buf_free(&channel->out);
}
