#include "common/store/s3.h"

#include "common/base/clock.h"
#include "common/base/fs.h"
#include "common/base/mem.h"
#include "common/base/text.h"
#include "common/crypto.h"
#include "common/store/signature.h"
#include "common/thread.h"

#include "common/store/s3_xml.h"
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include <openssl/evp.h>

#define TRIES 3
#define RETRY_MS 100
#define LISTING_BYTES_MAX (16 * MIB)
#define BLANKS " \t\r"

struct s3 {
    struct fetcher *fetcher;
    char *origin, *region, *key_id, *secret;
    char *bucket, *prefix; /* The second is "", or ends in a slash. */
};

/* The value of the first line `name = value`, as in AWS's own credentials file; or NULL. */
static char *find_credential(const char *text, const char *name) {
    for (const char *line = text; *line; line += strcspn(line, "\n"), line += *line == '\n') {
        const char *rest = line + strspn(line, BLANKS);
        if (strncasecmp(rest, name, strlen(name)) != 0) continue;
        rest += strlen(name);
        if (*(rest += strspn(rest, BLANKS)) != '=') continue;
        rest += 1 + strspn(rest + 1, BLANKS "\"'");
        size_t len = strcspn(rest, BLANKS "\n\"'");
        return len ? mem_copy(rest, len) : NULL;
    }
    return NULL;
}

static int read_credentials(struct s3 *s3, const char *path, struct err *err) {
    scoped(buf_free) struct buf file = { 0 };
    if (!path[0]) return err_set(err, ERR_INVALID_ARGUMENT, 0, "`store` is a bucket; add `s3_credentials_file`");
    if (fs_read(AT_FDCWD, path, 64 * KIB, &file, err) < 0) return -1;
    buf_consume(&file, text_mark_len(buf_slice(&file)));
    s3->key_id = find_credential(buf_cstr(&file), "aws_access_key_id");
    s3->secret = find_credential(buf_cstr(&file), "aws_secret_access_key");
    if (s3->key_id && s3->secret) return 0;
    return err_set(err, ERR_INVALID_ARGUMENT, 0,
                   "%s must have the lines `aws_access_key_id = ...` and `aws_secret_access_key = ...`", path);
}

static char *without_end(const char *text, const char *end) {
    size_t len = strlen(text), end_len = strlen(end);
    return mem_copy(text, len > end_len && text_equal(text + len - end_len, end) ? len - end_len : len);
}

static int read_place(struct s3 *s3, const struct store_settings *settings, struct err *err) {
    scoped(drop_mem) char *place = without_end(text_after(settings->address, S3_SCHEME), "/");
    scoped(drop_mem) char *origin = settings->endpoint[0] ? without_end(settings->endpoint, "/")
                                                          : mem_printf("https://s3.%s.amazonaws.com", settings->region);
    const char *slash = strchrnul(place, '/'), *host = text_after(origin, "https://") ?: text_after(origin, "http://");
    /* The signature covers the Host header, from which curl leaves a default port out. */
    s3->origin = without_end(origin, text_after(origin, "https:") ? ":443" : ":80");
    s3->region = mem_strdup(settings->region);
    s3->bucket = mem_copy(place, (size_t)(slash - place));
    s3->prefix = *slash ? mem_printf("%s/", slash + 1) : mem_strdup("");
    if (!s3->bucket[0]) return err_set(err, ERR_INVALID_ARGUMENT, 0, "`store` names no bucket; write s3://BUCKET");
    if (host && *host && !strpbrk(host, "/?#@ ")) return 0;
    return err_set(err, ERR_INVALID_ARGUMENT, 0, "`s3_endpoint` must be like https://s3.example.com, with no path");
}

struct s3 *s3_open(const struct store_settings *settings, struct err *err) {
    struct s3 *s3 = mem_new(struct s3);
    s3->fetcher = fetcher_new();
    if (read_place(s3, settings, err) == 0 && read_credentials(s3, settings->credentials_file, err) == 0) return s3;
    s3_close(s3);
    return NULL;
}

void s3_close(struct s3 *s3) {
    if (!s3) return;
    fetcher_free(s3->fetcher);
    char *owned[] = { s3->origin, s3->region, s3->key_id, s3->secret, s3->bucket, s3->prefix };
    for (size_t i = 0; i < COUNT_OF(owned); i++) free(owned[i]);
    free(s3);
}

static char *sign_path(const struct s3 *s3, const char *verb, const char *path, const struct map *parameters) {
    struct signer signer = { s3->origin, s3->region, s3->key_id, s3->secret };
    return signature_url(&signer, verb, path, parameters, clock_wall_us() / US_PER_S, STORE_SIGNED_S);
}

char *s3_sign(const struct s3 *s3, const char *verb, const char *name) {
    scoped(drop_mem) char *path = mem_printf("/%s/%s%s", s3->bucket, s3->prefix, name);
    return sign_path(s3, verb, path, &(struct map){ 0 });
}

/* ---- Requests ---- */

/* It never repeats the URL, which is a credential. */
static int judge(int status, struct slice body, struct err *err) {
    if (status < 300 || status == 416) return 0; /* The second: a range past the end holds nothing. */
    struct s3_failure failure = s3_xml_failure(body);
    enum err_reason reason = ERR_FAILED_PRECONDITION;
    if (status == 404 && !text_equal(failure.code, "NoSuchBucket")) reason = ERR_FILE_NOT_FOUND;
    if (status == 412) reason = ERR_ALREADY_EXISTS;
    if (status >= 500 || status == 408 || status == 409 || status == 429) reason = ERR_UNAVAILABLE;
    return err_set(err, reason, 0, "the store answered %d %s: %s", status, failure.code, failure.message);
}

/* Sets *in_doubt if an earlier try may have taken effect. */
static int ask(struct fetcher *fetcher, const struct fetch *request, bool *in_doubt, struct err *err) {
    size_t before = request->answer->len;
    for (unsigned tries = 1;; tries++) {
        uint64_t start_ms = clock_monotonic_ms();
        int status = fetcher_ask(fetcher, request, err);
        struct slice body =
            slice_of(request->answer->len ? request->answer->ptr + before : NULL, request->answer->len - before);
        int rc = status < 0 ? -1 : judge(status, body, err);
        if (status < 0 || status >= 300) request->answer->len = before;
        /* One that timed out has kept its caller long enough. */
        if (rc == 0 || err->reason != ERR_UNAVAILABLE || tries == TRIES ||
            clock_monotonic_ms() - start_ms >= FETCH_CONNECT_MS)
            return rc;
        *in_doubt = true;
        if (thread_sleep((uint64_t)RETRY_MS * tries, err) < 0) return -1;
    }
}

static int put(struct fetcher *fetcher, const char *url, struct slice bytes, enum store_mode mode, bool *in_doubt,
               struct err *err) {
    scoped(buf_free) struct buf checksum = { 0 }, answer = { 0 };
    uint8_t md5[16];
    if (EVP_Digest(bytes.ptr, bytes.len, md5, NULL, EVP_md5(), NULL) == 1) {
        buf_printf(&checksum, "Content-MD5: ");
        base64_encode(slice_of(md5, sizeof md5), &checksum);
    }
    struct fetch request = { "PUT", url, .body = bytes, .answer_bytes_max = 64 * KIB, .answer = &answer };
    if (checksum.len) request.headers[0] = buf_cstr(&checksum);
    if (mode == STORE_CREATE) request.headers[1] = "If-None-Match: *";
    return ask(fetcher, &request, in_doubt, err);
}

int s3_put_url(struct fetcher *fetcher, const char *url, struct slice bytes, enum store_mode mode, struct err *err) {
    return put(fetcher, url, bytes, mode, &(bool){ false }, err);
}

int s3_get_url(struct fetcher *fetcher, const char *url, uint64_t offset, size_t len, struct buf *out,
               struct err *err) {
    if (len == 0) return 0;
    scoped(drop_mem) char *range = mem_printf("Range: bytes=%" PRIu64 "-%" PRIu64, offset, offset + len - 1);
    return ask(fetcher, &(struct fetch){ "GET", url, { range }, .answer_bytes_max = len, .answer = out },
               &(bool){ false }, err);
}

int s3_put(struct s3 *s3, const char *name, struct slice bytes, enum store_mode mode, struct err *err) {
    scoped(drop_mem) char *url = s3_sign(s3, "PUT", name);
    bool in_doubt = false;
    if (put(s3->fetcher, url, bytes, mode, &in_doubt, err) == 0) return 0;
    if (err->reason == ERR_ALREADY_EXISTS && in_doubt) {
        scoped(buf_free) struct buf there = { 0 };
        if (s3_get(s3, name, 0, bytes.len + 1, &there, err) < 0) return -1;
        if (slice_equal(buf_slice(&there), bytes)) return 0;
        err_set(err, ERR_ALREADY_EXISTS, 0, "it exists");
    }
    return err_wrap(err, "cannot write %s", name);
}

int s3_get(struct s3 *s3, const char *name, uint64_t offset, size_t len, struct buf *out, struct err *err) {
    scoped(drop_mem) char *url = s3_sign(s3, "GET", name);
    return s3_get_url(s3->fetcher, url, offset, len, out, err) < 0 ? err_wrap(err, "cannot read %s", name) : 0;
}

int s3_remove(struct s3 *s3, const char *name, struct err *err) {
    scoped(drop_mem) char *url = s3_sign(s3, "DELETE", name);
    scoped(buf_free) struct buf answer = { 0 };
    struct fetch request = { "DELETE", url, .answer_bytes_max = 64 * KIB, .answer = &answer };
    if (ask(s3->fetcher, &request, &(bool){ false }, err) == 0 || err->reason == ERR_FILE_NOT_FOUND) return 0;
    return err_wrap(err, "cannot remove %s", name);
}

int s3_scan(struct s3 *s3, const char *folder, store_visit_fn *visit, void *ctx, struct err *err) {
    scoped(drop_mem) char *path = mem_printf("/%s", s3->bucket), *prefix = mem_printf("%s%s/", s3->prefix, folder);
    scoped(buf_free) struct buf token = { 0 };
    do {
        scoped(map_drop) struct map parameters = { 0 };
        map_put(&parameters, "list-type", "2");
        map_put(&parameters, "delimiter", "/");
        map_put(&parameters, "prefix", prefix);
        if (token.len) map_put(&parameters, "continuation-token", (void *)buf_cstr(&token));
        scoped(drop_mem) char *url = sign_path(s3, "GET", path, &parameters);
        scoped(buf_free) struct buf page = { 0 };
        struct fetch request = { "GET", url, .answer_bytes_max = LISTING_BYTES_MAX, .answer = &page };
        if (ask(s3->fetcher, &request, &(bool){ false }, err) < 0) return err_wrap(err, "cannot list %s", folder);
        if (s3_xml_listing(buf_slice(&page), prefix, visit, ctx, &token, err) < 0) return -1;
    } while (token.len);
    return 0;
}
