/* Files' contents, both ways, in constant memory: the daemon's /files, and the same for volumes and templates. */
#include "edge/e2b/ask.h"
#include "edge/e2b/multipart.h"

#include <sys/param.h>
#define ZLIB_CONST
#include <zlib.h>

#define PIECE_BYTES (64 * KIB)
#define FILES_MAX 10000
#define GZIP_WINDOW_BITS (16 + MAX_WBITS)

typedef Bothy__V1__FileServiceWriteResponse Written;

/* ---- Out ---- */

static int pass_content(void *ctx, const void *response, struct err *err) {
    struct errand *errand = ctx;
    if (!errand_has_begun(errand)) {
        /* A signed URL may be opened in a browser, and on the API's own host. */
        errand_add_field(errand, "content-security-policy", "sandbox");
        errand_add_field(errand, "x-content-type-options", "nosniff");
        errand_add_field(errand, "access-control-allow-origin", "*");
        errand_begin(errand, "application/octet-stream");
    }
    return errand_write(errand, slice_of_bytes(((const Bothy__V1__FileServiceReadResponse *)response)->content), err);
}

int transfer_download(struct ask *ask, struct place place) {
    return errand_call(ask->errand, METHOD_FILE_READ, place_json(place), pass_content, ask->errand, ask->err);
}

static int download(struct ask *ask) {
    scoped(drop_mem) char *path = daemon_path(ask, text_in(ask->query, "path"));
    return transfer_download(ask, (struct place){ ask->sandbox, path, ask->user });
}

/* ---- In ---- */

static int send_content(struct ask *ask, struct leg *leg, struct slice bytes) {
    for (struct slice piece; bytes.len && slice_take(&bytes, MIN(bytes.len, PIECE_BYTES), &piece);)
        if (leg_send_content(leg, piece, ask->err) < 0) return -1;
    return 0;
}

struct inflater {
    z_stream stream;
    bool has_ended;
};

static void inflater_free(struct inflater *inflater) { (void)inflateEnd(&inflater->stream); }

static int send_inflated(struct ask *ask, struct leg *leg, struct inflater *inflater, struct slice bytes) {
    z_stream *stream = &inflater->stream;
    scoped(drop_mem) uint8_t *room = mem_alloc(PIECE_BYTES, 1);
    stream->next_in = bytes.ptr;
    stream->avail_in = (uInt)bytes.len;
    do {
        if (inflater->has_ended) (void)inflateReset(stream); /* Another member follows. */
        stream->next_out = room;
        stream->avail_out = PIECE_BYTES;
        int result = inflate(stream, Z_NO_FLUSH);
        if (result != Z_OK && result != Z_STREAM_END && result != Z_BUF_ERROR)
            return REFUSE(ask, MALFORMED, "the body is not sound gzip");
        inflater->has_ended = result == Z_STREAM_END;
        if (send_content(ask, leg, slice_of(room, PIECE_BYTES - stream->avail_out)) < 0) return -1;
    } while (stream->avail_in || (!stream->avail_out && !inflater->has_ended));
    return 0;
}

static const char *field_of(const struct ask *ask, const char *name) {
    return http_field(errand_head(ask->errand)->fields, name) ?: "";
}

void *transfer_body(struct ask *ask, enum method_id method, json_t *request) {
    scoped(drop_leg) struct leg *leg = leg_open(ask->errand, method, request, ask->err);
    scoped(inflater_free) struct inflater inflater = { 0 };
    scoped(buf_free) struct buf piece = { 0 };
    bool is_gzip = text_equal(field_of(ask, "content-encoding"), "gzip");
    int rc = leg ? 1 : -1;
    if (is_gzip && inflateInit2(&inflater.stream, GZIP_WINDOW_BITS) != Z_OK)
        rc = REFUSE(ask, INTERNAL, "cannot start zlib");
    for (struct slice bytes; rc > 0 && (rc = errand_read(ask->errand, &bytes, ask->err)) > 0;
         buf_consume(&piece, piece.len)) {
        buf_append(&piece, bytes); /* Sending may wait. */
        if ((is_gzip ? send_inflated(ask, leg, &inflater, buf_slice(&piece))
                     : send_content(ask, leg, buf_slice(&piece))) < 0)
            return NULL;
    }
    if (rc == 0 && is_gzip && !inflater.has_ended) rc = REFUSE(ask, MALFORMED, "the body's gzip is cut short");
    return rc < 0 ? NULL : leg_answer(leg, ask->err);
}

static json_t *write_request(const struct ask *ask, const char *path) {
    scoped(drop_mem) char *whole = daemon_path(ask, path);
    return place_json((struct place){ ask->sandbox, whole, ask->user });
}

/* Takes the answer, which may be NULL. */
static int add_written(struct ask *ask, Written *answer, json_t *all) {
    scoped(drop_message) Written *written = answer;
    if (!written) return -1;
    json_array_append_new(
        all, json_pack("{ss ss ss}", "name", written->info->name, "type", "file", "path", written->info->path));
    return errand_hold(ask->errand, KIB + strlen(written->info->path), ask->err);
}

static struct leg *begin_part(struct ask *ask, const char *name, size_t count) {
    /* A URL that was signed for one path must write no other. */
    const char *path = text_in(ask->query, "path");
    if (count >= (path[0] ? 1 : FILES_MAX))
        return REFUSE(ask, INVALID_ARGUMENT, "the form has too many files; send one with a `path`, or up to %d without",
                      FILES_MAX),
               NULL;
    return leg_open(ask->errand, METHOD_FILE_WRITE, write_request(ask, path[0] ? path : name), ask->err);
}

static int upload_form(struct ask *ask, json_t *all) {
    scoped(multipart_free) struct multipart parts = { 0 };
    scoped(drop_leg) struct leg *leg = NULL;
    int rc = multipart_start(&parts, field_of(ask, "content-type"), ask->err);
    for (struct slice bytes; rc == 0;) {
        switch (multipart_next(&parts, &bytes, ask->err)) {
        case PART_AWAITED:
            if ((rc = errand_read(ask->errand, &bytes, ask->err)) <= 0)
                return rc ?: REFUSE(ask, MALFORMED, "the form is cut short");
            multipart_feed(&parts, bytes);
            rc = 0;
            break;
        case PART_BEGINS:
            rc = !bytes.len || (leg = begin_part(ask, (const char *)bytes.ptr, json_array_size(all))) ? 0 : -1;
            break;
        case PART_GOES_ON: rc = leg ? send_content(ask, leg, bytes) : 0; break;
        case PART_ENDS:
            rc = leg ? add_written(ask, leg_answer(leg, ask->err), all) : 0;
            drop_leg(&leg);
            break;
        case PARTS_ARE_OVER: return json_array_size(all) ? 0 : REFUSE(ask, INVALID_ARGUMENT, "the form has no file");
        case PART_FAILED: return -1;
        }
    }
    return rc;
}

static int upload(struct ask *ask) {
    struct http_fields fields = errand_head(ask->errand)->fields;
    for (size_t i = 0; i < fields.count; i++)
        if (text_after(fields.items[i].name, "x-metadata-"))
            return REFUSE(ask, UNIMPLEMENTED, "bothy keeps no `metadata` with a file; leave it out");
    json_auto_t *all = json_array();
    const char *path = text_in(ask->query, "path");
    int rc = text_after(field_of(ask, "content-type"), "multipart/form-data") ? upload_form(ask, all)
             : path[0] ? add_written(ask, transfer_body(ask, METHOD_FILE_WRITE, write_request(ask, path)), all)
                       : REFUSE(ask, INVALID_ARGUMENT, "give a `path`, or send a form");
    errand_add_field(ask->errand, "access-control-allow-origin", "*");
    return rc < 0 ? -1 : ask_reply(ask, 200, json_incref(all));
}

const struct endpoint transfer_endpoints[] = { { "GET", "/files", download },
                                               { "POST", "/files", upload, RAW },
                                               { 0 } };
