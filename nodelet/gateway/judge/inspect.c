#include "nodelet/gateway/judge/inspect.h"

#include "common/base/text.h"
#include "nodelet/gateway/judge/frames.h"

#include <ctype.h>
#include <llhttp.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/param.h>

#define RECORD_HANDSHAKE 22
#define RECORD_FIRST_TYPE 20
#define RECORD_LAST_TYPE 24
#define EXTENSION_SERVER_NAME 0
#define WORD_BYTES_MAX (HOST_CHARS_MAX + sizeof "https://[].:65535/")

struct host_text host_of_authority(struct slice authority) {
    scoped(drop_mem) char *copy = authority.len ? mem_copy(authority.ptr, authority.len) : mem_strdup("");
    size_t len = authority.len;
    for (size_t i = 0; i < len; i++) copy[i] = copy[i] ?: '?';
    while (len && (copy[len - 1] == ' ' || copy[len - 1] == '\t')) copy[--len] = '\0';
    char *colon = strrchr(copy, ':'), *start = copy;
    if (colon && !colon[1 + strspn(colon + 1, "0123456789")]) copy[len = (size_t)(colon - copy)] = '\0';
    if (len && copy[0] == '[' && copy[len - 1] == ']') start++;
    if (len && (start > copy || copy[len - 1] == '.')) copy[len - 1] = '\0';
    struct host_text host;
    text_copy(host.text, strlen(start) > HOST_CHARS_MAX ? "(too long)" : start);
    text_lower(host.text);
    text_make_printable(host.text);
    return host;
}

/* ---- TLS. OpenSSL would read a ClientHello only into a whole session, which costs more than the connection. ---- */

static bool take_vector(struct slice *in, size_t size_bytes, struct slice *ret_vector) {
    struct slice size;
    size_t len = 0;
    if (!slice_take(in, size_bytes, &size)) return false;
    for (size_t i = 0; i < size_bytes; i++) len = len << 8 | size.ptr[i];
    return slice_take(in, len, ret_vector);
}

static bool check_server_names(const struct inspector *inspector, struct slice extension) {
    struct slice list, type, name;
    if (!take_vector(&extension, 2, &list)) return false;
    while (list.len > 0)
        if (!slice_take(&list, 1, &type) || !take_vector(&list, 2, &name) ||
            !inspector->accepts(inspector->ctx, host_of_authority(name).text))
            return false;
    return true;
}

static bool check_hello(const struct inspector *inspector, struct slice hello) {
    struct slice skipped, extensions = { 0 }, type, extension;
    /* The version and the random; the session, the ciphers and the compression. */
    if (!slice_take(&hello, 34, &skipped) || !take_vector(&hello, 1, &skipped) || !take_vector(&hello, 2, &skipped) ||
        !take_vector(&hello, 1, &skipped) || (hello.len > 0 && !take_vector(&hello, 2, &extensions)))
        return false;
    while (extensions.len > 0) {
        if (!slice_take(&extensions, 2, &type) || !take_vector(&extensions, 2, &extension)) return false;
        if ((type.ptr[0] << 8 | type.ptr[1]) == EXTENSION_SERVER_NAME && !check_server_names(inspector, extension))
            return false;
    }
    return true;
}

/* A ClientHello may be spread over many records. `hello` gathers what the whole ones hold. */
static bool read_tls(struct inspector *inspector, struct slice bytes) {
    struct buf *kept = &inspector->hello;
    size_t room = HELLO_BYTES_MAX - kept->len;
    buf_append(kept, slice_of(bytes.ptr, MIN(bytes.len, room)));
    scoped(buf_free) struct buf hello = { 0 };
    struct slice records = buf_slice(kept), head, content;
    if (records.len >= 2 && records.ptr[1] != 3) {
        inspector->speech = SPEECH_OTHER;
        return true;
    }
    while (slice_take(&records, 3, &head)) {
        if (head.ptr[0] != RECORD_HANDSHAKE) return false;
        if (!take_vector(&records, 2, &content)) break;
        buf_append(&hello, content);
        struct slice message = buf_slice(&hello), type, body;
        if (!slice_take(&message, 1, &type) || !take_vector(&message, 3, &body)) continue;
        if (type.ptr[0] != 1 || !check_hello(inspector, body)) return false;
        inspector->speech = SPEECH_HELLO;
        buf_free(kept);
        return true;
    }
    return kept->len < HELLO_BYTES_MAX;
}

/* ---- HTTP/1 ---- */

struct request_reader {
    llhttp_t llhttp;
    struct inspector *inspector;
    bool failed, is_host;
    size_t line_bytes, matched; /* Of the first line, and of "http/" in it. */
    bool differs;               /* From the start of HTTP/2. */
    size_t len;
    char word[WORD_BYTES_MAX]; /* The start of the target, name or value that is being read. */
};

static int on_piece(llhttp_t *llhttp, const char *at, size_t len) {
    struct request_reader *reader = llhttp->data;
    len = MIN(len, sizeof reader->word - 1 - reader->len);
    memcpy(reader->word + reader->len, at, len);
    reader->len += len;
    return 0;
}

static const char *take_word(struct request_reader *reader) {
    reader->word[reader->len] = '\0';
    reader->len = 0;
    return reader->word;
}

static int claim(const struct request_reader *reader, const char *authority, size_t len) {
    const struct inspector *inspector = reader->inspector;
    /* What was cut off could hold the real host. */
    if (authority + len == reader->word + sizeof reader->word - 1) len = strlen(authority = "(too long)");
    return inspector->accepts(inspector->ctx, host_of_authority(slice_of(authority, len)).text) ? 0 : -1;
}

/* A target that names a host overrides the Host field. */
static int on_target(llhttp_t *llhttp) {
    const char *target = take_word(llhttp->data), *scheme_end = strstr(target, "://");
    if (target[0] == '/' || text_equal(target, "*")) return 0;
    const char *authority = scheme_end ? scheme_end + 3 : target;
    return claim(llhttp->data, authority, strcspn(authority, "/?"));
}

static int on_name(llhttp_t *llhttp) {
    struct request_reader *reader = llhttp->data;
    reader->is_host = strcasecmp(take_word(reader), "host") == 0;
    return 0;
}

static int on_value(llhttp_t *llhttp) {
    struct request_reader *reader = llhttp->data;
    const char *value = take_word(reader);
    return reader->is_host ? claim(reader, value, strlen(value)) : 0;
}

static struct request_reader *reader_new(struct inspector *inspector) {
    static const llhttp_settings_t settings = { .on_url = on_piece,
                                                .on_url_complete = on_target,
                                                .on_header_field = on_piece,
                                                .on_header_field_complete = on_name,
                                                .on_header_value = on_piece,
                                                .on_header_value_complete = on_value };
    struct request_reader *reader = mem_new(struct request_reader);
    llhttp_init(&reader->llhttp, HTTP_REQUEST, &settings);
    reader->llhttp.data = reader;
    reader->inspector = inspector;
    return reader;
}

/* Servers take request lines that llhttp does not, so its failure alone cannot mean that this is something else.
 * Returns how many bytes it has read. */
static size_t classify_line(struct inspector *inspector, struct slice bytes) {
    static const char mark[] = "http/", preface[] = HTTP2_PREFACE_START;
    struct request_reader *reader = inspector->http;
    size_t count = 0;
    while (count < bytes.len && inspector->speech == SPEECH_UNKNOWN) {
        uint8_t byte = bytes.ptr[count++];
        reader->differs = reader->differs || byte != (uint8_t)preface[reader->line_bytes++];
        reader->matched = tolower(byte) == mark[reader->matched] ? reader->matched + 1 : tolower(byte) == mark[0];
        if (!mark[reader->matched]) inspector->speech = reader->differs ? SPEECH_HTTP : SPEECH_HTTP2;
        if (byte == '\n' || byte == '\0') inspector->speech = SPEECH_OTHER;
    }
    return count;
}

/* Takes what it uses from *bytes. */
static bool read_http(struct inspector *inspector, struct slice *bytes) {
    struct request_reader *reader = inspector->http;
    struct slice used;
    size_t line_bytes = classify_line(inspector, *bytes);
    if (inspector->speech == SPEECH_OTHER) return true;
    if (inspector->speech == SPEECH_HTTP2) {
        inspector->frames = frame_reader_new();
        return slice_take(bytes, line_bytes, &used);
    }
    llhttp_errno_t result =
        reader->failed ? HPE_USER : llhttp_execute(&reader->llhttp, (const char *)bytes->ptr, bytes->len);
    bool upgrades = result == HPE_PAUSED_UPGRADE;
    slice_take(bytes,
               upgrades ? (size_t)((const uint8_t *)llhttp_get_error_pos(&reader->llhttp) - bytes->ptr) : bytes->len,
               &used);
    reader->failed = result != HPE_OK;
    if (!upgrades) return !reader->failed || inspector->speech == SPEECH_UNKNOWN;
    /* The server may decline, so what follows is either another protocol or the next request. */
    free(take_ptr(&inspector->http));
    inspector->speech = SPEECH_UNKNOWN;
    return true;
}

static void classify_byte(struct inspector *inspector, uint8_t first) {
    if (first >= RECORD_FIRST_TYPE && first <= RECORD_LAST_TYPE)
        inspector->speech = SPEECH_TLS;
    else if (isgraph(first))
        inspector->http = reader_new(inspector);
    else
        inspector->speech = SPEECH_OTHER;
}

bool inspect(struct inspector *inspector, struct slice bytes) {
    struct slice blank;
    while (bytes.len > 0 && !inspector_is_done(inspector)) {
        if (inspector->speech == SPEECH_TLS) return read_tls(inspector, bytes);
        if (inspector->speech == SPEECH_HTTP2) return frames_read(inspector, bytes);
        if (inspector->http && !read_http(inspector, &bytes)) return false;
        if (inspector->http || bytes.len == 0) continue;
        isspace(bytes.ptr[0]) ? (void)slice_take(&bytes, 1, &blank) : classify_byte(inspector, bytes.ptr[0]);
    }
    return true;
}

void inspector_free(struct inspector *inspector) {
    buf_free(&inspector->hello);
    free(take_ptr(&inspector->http));
    frame_reader_free(take_ptr(&inspector->frames));
}
