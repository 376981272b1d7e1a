#include "scheduler/worker/api.h"

#include "common/base/clock.h"
#include "proto/tree/path.h"
#include "scheduler/worker/read/untar.h"
#include "tools/sdk/c/calls/request.h"
#include "tools/sdk/c/core/member.h"

#include <sys/param.h>

#define RETRY_MS 250
#define BREAKS_MAX 3 /* Tries that got an answer, and then broke. */
#define PART_BYTES (256 * KIB)
#define BATCH_FILES_MAX 256

/* ---- Calls ---- */

static int send_what_fits(struct bothy *client, const struct exchange *exchange, bool *is_sending, struct err *err) {
    struct call *call = client_call(client);
    while (*is_sending && call_has_room(call) && !call_peer_closed(call)) {
        const void *request = NULL;
        int got = exchange->next ? exchange->next(exchange->ctx, &request, err) : 0;
        if (got < 0 || (got > 0 && client_send(client, request, err) < 0)) return -1;
        if (!(*is_sending = got)) call_finish(call);
    }
    return 0;
}

static int converse(struct bothy *client, const struct exchange *exchange, bool *was_answered, struct err *err) {
    if (client_begin(client, exchange->method, exchange->first, err) < 0) return -1;
    if (exchange->may_be_silent) client_allow(client, WORK_UNBOUNDED);
    for (bool is_sending = true;;) {
        const void *response;
        if (send_what_fits(client, exchange, &is_sending, err) < 0) return -1;
        enum call_event event = client_poll(client, &response, err);
        if (event == CALL_DONE || event == CALL_FAILED) return event == CALL_DONE ? 0 : -1;
        *was_answered |= event == CALL_MESSAGE;
        if (event == CALL_WAIT ? client_wait(client, err)
            : exchange->take   ? exchange->take(exchange->ctx, response, err)
                               : 0)
            return -1;
    }
}

static bool may_pass(const struct err *err) {
    return err->reason == ERR_UNAVAILABLE || err->reason == ERR_WORKSPACE_MOVING || err->reason == ERR_RATE_LIMITED;
}

int api_exchange(struct job *job, const struct exchange *exchange, struct err *err) {
    uint64_t began_ms = clock_monotonic_ms();
    for (unsigned tries = 0;;) {
        struct bothy *client = job_borrow_client(job, err);
        if (!client) return -1;
        bool was_answered = false;
        if (exchange->begin) exchange->begin(exchange->ctx);
        int rc = client_end(client, converse(client, exchange, &was_answered, err), err, NULL);
        job_return_client(job, client);
        if (was_answered) began_ms = clock_monotonic_ms();
        if (rc == 0 || exchange->is_hasty || !may_pass(err) || clock_monotonic_ms() - began_ms >= API_PATIENCE_MS ||
            (tries += was_answered) >= BREAKS_MAX)
            return rc;
        if (job_pause(job, MAX(RETRY_MS, err->retry_after_ms), err) < 0) return -1;
    }
}

static int keep_response(void *kept, const void *response, struct err *err) {
    message_free(*(void **)kept);
    *(void **)kept = message_clone(response);
    return 0;
}

const void *api_call(struct job *job, enum method_id method, const void *request, struct err *err) {
    scoped(drop_message) void *response = NULL;
    struct exchange exchange = { method, request, .take = keep_response, .ctx = &response,
                                 .may_be_silent =
                                     method == METHOD_WORKSPACE_CREATE || method == METHOD_SNAPSHOT_CREATE };
    if (api_exchange(job, &exchange, err) < 0) return NULL;
    if (!response) err_set(err, ERR_INTERNAL, 0, "the cluster gave no answer");
    return job_keep(job, take_ptr(&response));
}

/* ---- Blobs ---- */

struct upload {
    const struct content *content; /* Or else: */
    struct slice bytes;
    uint64_t sent_bytes;
    struct buf part;
    Bothy__V1__BlobServiceCreateRequest request;
    struct digest stored;
};

static void begin_upload(void *upload) { ((struct upload *)upload)->sent_bytes = 0; }

static int next_part(void *ctx, const void **ret_request, struct err *err) {
    struct upload *upload = ctx;
    struct slice part = slice_of(upload->bytes.ptr, 0);
    buf_consume(&upload->part, upload->part.len);
    if (upload->content && content_read(upload->content, upload->sent_bytes, PART_BYTES, &upload->part, err) < 0)
        return -1;
    if (upload->bytes.len)
        part =
            slice_of(upload->bytes.ptr + upload->sent_bytes, MIN(upload->bytes.len - upload->sent_bytes, PART_BYTES));
    upload->request.content = bytes_of_slice(upload->content ? buf_slice(&upload->part) : part);
    upload->sent_bytes += upload->request.content.len;
    *ret_request = &upload->request;
    return upload->request.content.len > 0;
}

static int take_digest(void *upload, const void *response, struct err *err) {
    text_copy(((struct upload *)upload)->stored.text, message_get_string(response, "digest"));
    return 0;
}

static int put(struct job *job, struct upload *upload, struct err *err) {
    const Bothy__V1__BlobServiceCreateRequest empty = upload->request =
        (Bothy__V1__BlobServiceCreateRequest)BOTHY__V1__BLOB_SERVICE_CREATE_REQUEST__INIT;
    int rc = api_exchange(
        job, &(struct exchange){ METHOD_BLOB_CREATE, &empty, next_part, take_digest, begin_upload, upload }, err);
    buf_free(&upload->part);
    return rc;
}

int api_put_blob(struct job *job, const struct content *content, struct err *err) {
    Question question = QUESTION_INIT;
    question.blob_digest = (char *)content->digest;
    const Answer *answer = job_find(job, question, err);
    struct upload upload = { content };
    if (!answer) return -1;
    if (answer->blob && !job->order->plan->no_cache) return 0;
    if (put(job, &upload, err) < 0) return -1;
    if (text_equal(upload.stored.text, content->digest)) return 0;
    return err_set(err, ERR_DATA_LOSS, 0, "a file was damaged on its way to the store; retry the build");
}

char *api_put_bytes(struct job *job, struct slice bytes, struct err *err) {
    struct upload upload = { .bytes = bytes };
    return put(job, &upload, err) < 0 ? NULL : job_text(job, upload.stored.text);
}

static void begin_download(void *spool) { spool_discard(spool); }

static int take_part(void *spool, const void *response, struct err *err) {
    return spool_write(spool, slice_of_bytes(MEMBER(response, "content", ProtobufCBinaryData)), err);
}

int api_get_bytes(struct job *job, enum method_id method, const void *request, struct spool *spool,
                  struct content *ret_content, struct err *err) {
    if (api_exchange(job, &(struct exchange){ method, request, NULL, take_part, begin_download, spool }, err) < 0)
        return -1;
    *ret_content = spool_finish(spool);
    return 0;
}

int api_get_blob(struct job *job, const char *digest, struct spool *spool, struct content *ret_content,
                 struct err *err) {
    Bothy__V1__BlobServiceReadRequest request = BOTHY__V1__BLOB_SERVICE_READ_REQUEST__INIT;
    request.digest = (char *)digest;
    if (api_get_bytes(job, METHOD_BLOB_READ, &request, spool, ret_content, err) < 0) return -1;
    if (text_equal(ret_content->digest, digest)) return 0;
    return err_set(err, ERR_DATA_LOSS, 0, "%s was damaged on its way from the store; retry the build", digest);
}

int api_get_tar(struct job *job, const char *digest, struct map *files, struct err *err) {
    scoped(spool_discard) struct spool spool = { job->stash };
    scoped(filler_close) struct filler filler = { files, { job->stash } };
    struct content tar;
    return api_get_blob(job, digest, &spool, &tar, err) < 0 ? -1 : untar(&tar, &filler, err);
}

/* ---- Files ---- */

static Bothy__V1__File *describe(struct file_feed *feed, const char *key, const struct entry *entry) {
    Bothy__V1__File *file = request_message(&feed->pool, &bothy__v1__file__descriptor);
    scoped(drop_mem) char *path = tree_path_join(feed->root, key);
    file->path = request_text(&feed->pool, path);
    file->type = entry->type;
    file->mode = feed->is_plain ? entry_plain_mode(entry) : entry->mode;
    file->modify_time = request_time(
        &feed->pool, (feed->is_plain ? TAR_TIME_S : MIN(MAX(entry->time_s, 1), CLOCK_SECONDS_MAX)) * US_PER_S);
    file->link_target = request_text(&feed->pool, entry->link_target);
    return file;
}

int file_feed_next(struct file_feed *feed, Bothy__V1__File ***ret_files, size_t *ret_count, struct err *err) {
    pool_free(&feed->pool);
    Bothy__V1__File **files = *ret_files = pool_alloc(&feed->pool, BATCH_FILES_MAX, sizeof *files);
    size_t count = 0, bytes = 0;
    if (!feed->has_begun && !text_equal(feed->root, "/")) files[count++] = describe(feed, "", &files_directory);
    if (!feed->has_begun && feed->files) feed->at = map_next(feed->files, "", NULL);
    feed->has_begun = true;
    while (feed->at && count < BATCH_FILES_MAX && bytes < PART_BYTES) {
        const struct entry *entry = feed->at->value;
        scoped(buf_free) struct buf part = { 0 };
        if (content_read(&entry->content, feed->offset, PART_BYTES, &part, err) < 0) return -1;
        Bothy__V1__File *file = files[count++] = describe(feed, feed->at->key, entry);
        file->content = bytes_of_slice(buf_slice(&part));
        bytes += part.len + strlen(file->path) + strlen(file->link_target);
        if (part.base) pool_keep(&feed->pool, take_ptr(&part.base));
        if ((file->more = (feed->offset += file->content.len) < entry->content.size_bytes)) continue;
        feed->at = map_next(feed->files, "", feed->at->key);
        feed->offset = 0;
    }
    *ret_count = count;
    return feed->at != NULL;
}

void file_feed_rewind(struct file_feed *feed) {
    pool_free(&feed->pool);
    *feed = (struct file_feed){ feed->files, feed->root, feed->is_plain };
}

/* ---- Steps ---- */

static Google__Protobuf__Timestamp *now(struct job *job) {
    Google__Protobuf__Timestamp time = timestamp_from_us(clock_wall_us());
    return stash_keep(job->stash, mem_copy(&time, sizeof time));
}

int api_begin_step(struct job *job, Step *step, const char *name, struct err *err) {
    step->name = job_text(job, name);
    step->state = BUILD_STATE(RUNNING);
    step->start_time = now(job);
    int index = job_add_step(job, step, err);
    return index < 0 || job_report(job, err) < 0 ? -1 : index;
}

int api_end_step(struct job *job, size_t index, Step *step, const struct err *why, struct err *err) {
    struct err cause = why ? *why : (struct err){ 0 }, trouble;
    scoped(buf_free) struct buf log = { 0 };
    step->end_time = now(job);
    job_take_log(job, index, &log);
    char *digest = log.len ? api_put_bytes(job, buf_slice(&log), &trouble) : "";
    if (!digest && !why) cause = trouble;
    step->log_digest = digest ?: "";
    step->state = cause.reason ? BUILD_STATE(FAILED) : BUILD_STATE(SUCCEEDED);
    step->message = job_text(job, cause.text);
    job_set_step(job, index, step);
    return cause.reason ? (*err = cause, -1) : 0;
}
