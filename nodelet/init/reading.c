#include "nodelet/init/reading.h"

#define PART_BYTES (64 * KIB)

typedef Bothy__V1__ProcessServiceReadResponse ReadEvent;
#define READ_EVENT(name) BOTHY__V1__PROCESS_SERVICE_READ_RESPONSE__EVENT_##name

int reading_begin(struct reading *reading, struct excerpt excerpt, uint64_t stdout_offset, uint64_t stderr_offset,
                  bool follow, struct err *err) {
    *reading = (struct reading){ .next = { stdout_offset, stderr_offset }, .follows = follow };
    for (int i = 0; i < OUTPUT_STREAMS; i++) {
        reading->until[i] = excerpt.size[i];
        if (reading->next[i] > reading->until[i])
            return err_set(err, ERR_OUT_OF_RANGE, 0,
                           "only %ju bytes have been written to %s; ask for an offset no higher than that",
                           (uintmax_t)reading->until[i], i == OUTPUT_STDOUT ? "stdout" : "stderr");
    }
    return 0;
}

static void send_part(struct reading *reading, const struct excerpt *excerpt, int stream, struct call *call) {
    scoped(buf_free) struct buf content = { 0 };
    Bothy__V1__OutputPart part = BOTHY__V1__OUTPUT_PART__INIT;
    part.offset_bytes =
        excerpt_read(excerpt, stream, reading->next[stream], reading->until[stream], PART_BYTES, &content);
    part.dropped_bytes = part.offset_bytes - reading->next[stream];
    part.content = bytes_of_slice(buf_slice(&content));
    ReadEvent event = BOTHY__V1__PROCESS_SERVICE_READ_RESPONSE__INIT;
    event.event_case = stream == OUTPUT_STDOUT ? READ_EVENT(STDOUT) : READ_EVENT(STDERR);
    *(stream == OUTPUT_STDOUT ? &event.stdout : &event.stderr) = &part;
    call_send(call, &event);
    reading->next[stream] = part.offset_bytes + content.len;
    reading->said_caught_up = false;
}

bool reading_send(struct reading *reading, struct excerpt excerpt, struct call *call) {
    bool behind = false;
    for (int i = 0; i < OUTPUT_STREAMS; i++) {
        if (reading->follows) reading->until[i] = excerpt.size[i];
        if (reading->next[i] < reading->until[i]) send_part(reading, &excerpt, i, call);
        behind |= reading->next[i] < reading->until[i];
    }
    call->behind = behind;
    if (!behind && reading->follows && !reading->said_caught_up) {
        call_send(call, &(ReadEvent)BOTHY__V1__PROCESS_SERVICE_READ_RESPONSE__INIT);
        reading->said_caught_up = true;
    }
    return !behind;
}

void reading_stop_following(struct reading *reading, struct excerpt excerpt) {
    for (int i = 0; reading->follows && i < OUTPUT_STREAMS; i++) reading->until[i] = excerpt.size[i];
    reading->follows = false;
}
