#include "nodelet/init/file/job.h"

#include "common/base/clock.h"

int file_job_receive(struct file_job *job, void *message, struct err *err) {
    drop_message(message);
    memcpy(message, &(void *){ NULL }, sizeof(void *));
    return peer_await(job->peer, method_request(job->method), message, err);
}

/* Messages packed one after another read as one message that has all their fields. */
static int send_batch(struct file_job *job, struct err *err) {
    frame_append(&job->peer->out, FRAME_MESSAGE, buf_slice(&job->batch));
    buf_consume(&job->batch, job->batch.len);
    job->sent_ms = clock_monotonic_ms();
    return peer_drain(job->peer, err);
}

int file_job_send(struct file_job *job, const void *response, struct err *err) {
    message_pack(response, &job->batch);
    return send_batch(job, err);
}

int file_job_batch(struct file_job *job, const void *response, struct err *err) {
    message_pack(response, &job->batch);
    return job->batch.len < JOB_BATCH_BYTES ? 0 : send_batch(job, err);
}

int file_job_check(struct file_job *job, struct err *err) {
    if (poll(&(struct pollfd){ .fd = job->peer->port.fd, .events = POLLRDHUP }, 1, 0) <= 0) return 0;
    return err_set(err, ERR_CANCELED, 0, "the call was cancelled");
}
