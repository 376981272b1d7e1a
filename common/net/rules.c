#include "common/net/rules.h"

#include "common/base/mem.h"
#include "common/base/text.h"

#include <stdio.h>
#include <strings.h>
#include <time.h>

#define PSEUDO_FIELDS_MAX 5
/* For a head's connection fields together, since every field's name is looked for in them. */
#define CONNECTION_OPTIONS_BYTES_MAX 256

/* ---- Characters. None of this uses <ctype.h>, which follows the locale of a program that links the SDK. ---- */

static bool is_lower_or_digit(char c) { return (c >= 'a' && c <= 'z') || (c >= '0' && c <= '9'); }
static bool is_upper(char c) { return c >= 'A' && c <= 'Z'; }
static bool is_space(char c) { return c == ' ' || c == '\t'; }
static bool is_name_char(char c) { return is_lower_or_digit(c) || c == '-' || strchr("!#$%&'*+.^_`|~", c); }
static bool is_method_char(char c) { return is_upper(c) || is_name_char(c); }
static bool is_authority_char(char c) { return is_lower_or_digit(c) || is_upper(c) || strchr(".-:_[]", c); }
static bool is_path_char(char c) { return (uint8_t)c > ' ' && c != 0x7f; }
static bool is_value_char(char c) { return is_path_char(c) || is_space(c); }

static inline bool consists_of(const char *text, bool (*allowed)(char)) {
    for (; *text; text++)
        if (!allowed(*text)) return false;
    return true;
}

static char *lower(char *text) {
    for (char *c = text; *c; c++)
        if (is_upper(*c)) *c += 'a' - 'A';
    return text;
}

static struct slice trimmed(const char *text, size_t len) {
    while (len && is_space(text[len - 1])) len--;
    while (len && is_space(*text)) text++, len--;
    return slice_of(text, len);
}

static bool list_has(const char *list, const char *word) {
    for (size_t word_len = strlen(word); *list;) {
        size_t len = strcspn(list, ",");
        struct slice item = trimmed(list, len);
        if (item.len == word_len && strncasecmp((const char *)item.ptr, word, word_len) == 0) return true;
        list += len + (list[len] == ',');
    }
    return false;
}

static bool is_for_one_hop(struct http_field field) {
    static const char *const names[] = { "connection", "content-length",   "expect",  "host",
                                         "keep-alive", "proxy-connection", "upgrade", "transfer-encoding" };
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (field.name[0] == names[i][0] && text_equal(field.name, names[i])) return true;
    return text_equal(field.name, "te") && !text_equal(field.value, "trailers");
}

/* ---- Gathering ---- */

void head_append(struct head_store *store, struct slice piece) {
    if (store->text.len + piece.len > HTTP_HEAD_BYTES_MAX) store->too_big = true;
    if (store->too_big || piece.len == 0) return;
    if (memchr(piece.ptr, 0, piece.len)) store->has_nul = true;
    if (!store->text.base) buf_reserve(&store->text, HEAD_USUAL_BYTES);
    buf_append(&store->text, piece);
}

void head_end_word(struct head_store *store) {
    if (++store->words > 2 * (size_t)(HTTP_FIELDS_MAX + PSEUDO_FIELDS_MAX)) store->too_big = true;
    if (!store->too_big) buf_append(&store->text, slice_of("", 1));
}

void head_add(struct head_store *store, struct slice name, struct slice value) {
    /* HTTP/2 sends each cookie as a field of its own, and together they should count as the one that they become. */
    if (slice_equal(name, slice_str("cookie")) && store->cookie.len + value.len + 2 <= HTTP_HEAD_BYTES_MAX) {
        if (store->cookie.len) buf_append(&store->cookie, slice_str("; "));
        buf_append(&store->cookie, value);
        return;
    }
    head_append(store, name);
    head_end_word(store);
    head_append(store, value);
    head_end_word(store);
}

void head_store_free(struct head_store *store) {
    buf_free(&store->text);
    buf_free(&store->cookie);
    free(store->fields);
    *store = (struct head_store){ 0 };
}

/* ---- Sealing ---- */

/* The fields that are read here and not passed on. Each may appear only once. */
enum { METHOD, PATH, AUTHORITY, PROTOCOL, HOST, CONTENT_LENGTH, TRANSFER_ENCODING, SPECIAL_COUNT };
static const char *const special_names[SPECIAL_COUNT] = { ":method", ":path",          ":authority",       ":protocol",
                                                          "host",    "content-length", "transfer-encoding" };

int head_too_big(struct err *err) {
    return err_set(err, ERR_TOO_BIG, 0, "the header is over %d bytes or %d fields; send fewer or shorter fields",
                   HTTP_HEAD_BYTES_MAX, HTTP_FIELDS_MAX);
}

static int file_field(struct head_store *store, const char *name, char *value, char **special, struct err *err) {
    for (int i = 0; i < SPECIAL_COUNT; i++) {
        if (name[0] != special_names[i][0] || !text_equal(name, special_names[i])) continue;
        if (special[i]) return err_set(err, ERR_MALFORMED, 0, "the header has %s twice; send it once", name);
        special[i] = value;
        return 0;
    }
    if (name[0] == '\0') return err_set(err, ERR_MALFORMED, 0, "a header field has no name; give it one");
    if (name[0] == ':') return 0;
    if (text_equal(name, "cookie")) {
        if (store->cookie.len) buf_append(&store->cookie, slice_str("; "));
        buf_append(&store->cookie, slice_str(value));
    } else {
        store->fields[store->head.fields.count++] = (struct http_field){ name, value };
    }
    return 0;
}

/* Turns the words into head.fields and `special`. */
static int split_fields(struct head_store *store, char **special, struct err *err) {
    if (store->too_big || store->text.len + store->cookie.len > HTTP_HEAD_BYTES_MAX) return head_too_big(err);
    if (store->has_nul) return err_set(err, ERR_MALFORMED, 0, "the header has a NUL byte; send only text");
    store->fields = mem_resize(NULL, store->words / 2 + 1, sizeof *store->fields);
    store->head = (struct http_head){ .length = HTTP_LENGTH_UNKNOWN, .fields.items = store->fields };
    char *next = (char *)store->text.ptr;
    for (size_t i = 0; i < store->words / 2; i++) {
        char *name = lower(next), *word = name + strlen(name) + 1;
        size_t len = strlen(word);
        next = word + len + 1;
        struct slice kept = trimmed(word, len);
        char *value = word + (kept.ptr - (uint8_t *)word);
        value[kept.len] = '\0';
        if (file_field(store, name, value, special, err) < 0) return -1;
    }
    if (store->cookie.len)
        store->fields[store->head.fields.count++] = (struct http_field){ "cookie", buf_cstr(&store->cookie) };
    return store->head.fields.count > HTTP_FIELDS_MAX ? head_too_big(err) : 0;
}

static int drop_hop_fields(struct head_store *store, struct err *err) {
    struct http_fields all = store->head.fields;
    bool named[HTTP_FIELDS_MAX] = { 0 };
    for (size_t i = 0, options_bytes = 0; i < all.count; i++) {
        if (!text_equal(all.items[i].name, "connection")) continue;
        if ((options_bytes += strlen(all.items[i].value)) > CONNECTION_OPTIONS_BYTES_MAX)
            return err_set(err, ERR_TOO_BIG, 0, "the connection header is over %d bytes; name fewer options in it",
                           CONNECTION_OPTIONS_BYTES_MAX);
        for (size_t j = 0; j < all.count; j++) named[j] = named[j] || list_has(all.items[i].value, all.items[j].name);
    }
    store->head.fields.count = 0;
    for (size_t i = 0; i < all.count; i++) {
        struct http_field field = all.items[i];
        if (named[i] && text_equal(field.name, "upgrade") && !store->head.upgrade) store->head.upgrade = field.value;
        if (text_equal(field.name, "expect") && list_has(field.value, "100-continue")) store->expects_continue = true;
        /* HTTP/1.1 requires connection to name te, so that is no request to drop it. */
        if (is_for_one_hop(field) || (named[i] && !text_equal(field.name, "te"))) continue;
        store->fields[store->head.fields.count++] = field;
    }
    return 0;
}

/* Only framing that every parser reads the same way is accepted (RFC 9112, section 6). */
static int read_framing(struct head_store *store, char **special, int version, struct err *err) {
    if (special[TRANSFER_ENCODING]) {
        if (special[CONTENT_LENGTH] || version != 11 || !text_equal(lower(special[TRANSFER_ENCODING]), "chunked"))
            return err_set(err, ERR_MALFORMED, 0,
                           "the body's framing is ambiguous; send either content-length or, in HTTP/1.1, "
                           "\"transfer-encoding: chunked\"");
        store->chunked = true;
    } else if (special[CONTENT_LENGTH]) {
        uint64_t length = 0;
        if (!text_parse_u64(special[CONTENT_LENGTH], &length) || length > INT64_MAX)
            return err_set(err, ERR_MALFORMED, 0, "content-length is invalid; send the number of bytes in the body");
        store->head.length = (int64_t)length;
    }
    return 0;
}

/* HTTP/1.1 allows a whole URL as the target. This splits one in place, using the room that its scheme took. */
static void split_absolute_target(char **special) {
    char *target = special[PATH];
    size_t scheme_len = strncasecmp(target, "https://", 8) == 0 ? 8 : strncasecmp(target, "http://", 7) == 0 ? 7 : 0;
    if (!scheme_len) return;
    size_t len = strcspn(target + scheme_len, "/?");
    memmove(target, target + scheme_len, len);
    target[len] = '\0';
    special[AUTHORITY] = target;
    special[PATH] = target + scheme_len + len;
    if (special[PATH][0] != '/') *--special[PATH] = '/';
}

static int read_target(struct http_head *head, char **special, int version, struct err *err) {
    bool connects = special[METHOD] && text_equal(special[METHOD], "CONNECT");
    bool is_websocket = connects && version == 20 && special[PROTOCOL] && text_equal(special[PROTOCOL], "websocket");
    if (!special[METHOD] || !special[PATH] || connects != is_websocket)
        return err_set(err, ERR_MALFORMED, 0,
                       "this server makes no tunnels but WebSockets; ask for a path, without CONNECT");
    if (version != 20) split_absolute_target(special);
    const char *host = special[HOST] ? lower(special[HOST]) : NULL;
    const char *authority = special[AUTHORITY] ? lower(special[AUTHORITY]) : host;
    if (host && !text_equal(host, authority))
        return err_set(err, ERR_MALFORMED, 0, "the request names two different hosts; name one");
    if (version != 10 && (!authority || !authority[0]))
        return err_set(err, ERR_MALFORMED, 0, "the request names no host; add a Host header");
    head->method = is_websocket ? "GET" : special[METHOD];
    head->path = special[PATH];
    head->authority = authority ? authority : "";
    return head_check_request(head, err);
}

int head_seal_request(struct head_store *store, int version, struct err *err) {
    char *special[SPECIAL_COUNT] = { 0 };
    struct http_head *head = &store->head;
    if (split_fields(store, special, err) < 0 || read_framing(store, special, version, err) < 0 ||
        read_target(head, special, version, err) < 0)
        return -1;
    if (drop_hop_fields(store, err) < 0) return -1;
    if (version == 10) store->expects_continue = false;
    /* A server may ignore an upgrade. One to h2c would let later requests pass a proxy unseen. */
    if (head->upgrade && (version != 11 || store->chunked || head->length > 0 || strcasestr(head->upgrade, "h2")))
        head->upgrade = NULL;
    if (!text_equal(head->method, special[METHOD])) {
        head->upgrade = special[PROTOCOL];
        head->length = 0;
    }
    return 0;
}

int head_seal_response(struct head_store *store, int status, int version, struct err *err) {
    char *special[SPECIAL_COUNT] = { 0 };
    if (split_fields(store, special, err) < 0 || read_framing(store, special, version, err) < 0) return -1;
    if (status < 100 || status > 599) return err_set(err, ERR_MALFORMED, 0, "%d is not an HTTP status", status);
    if (drop_hop_fields(store, err) < 0) return -1;
    store->head.status = status;
    if (status != 101) store->head.upgrade = NULL;
    return 0;
}

int head_seal_trailers(struct head_store *store, struct err *err) {
    char *special[SPECIAL_COUNT] = { 0 };
    if (split_fields(store, special, err) < 0) return -1;
    return drop_hop_fields(store, err);
}

/* ---- Sending ---- */

int head_check_request(const struct http_head *head, struct err *err) {
    if (!head->method[0] || !consists_of(head->method, is_method_char))
        return err_set(err, ERR_MALFORMED, 0, "the request's method is invalid; use one such as GET");
    if (!consists_of(head->authority, is_authority_char))
        return err_set(err, ERR_MALFORMED, 0, "the request's host is invalid; give a host name and an optional port");
    if ((head->path[0] != '/' && !text_equal(head->path, "*")) || !consists_of(head->path, is_path_char))
        return err_set(err, ERR_MALFORMED, 0, "the request's path is invalid; start it with / and percent-encode it");
    return 0;
}

bool head_is_text(const char *value) { return consists_of(value, is_value_char); }

bool head_may_send(struct http_field field, struct slice *ret_value) {
    if (!field.name[0] || !consists_of(field.name, is_name_char) || is_for_one_hop(field) || !head_is_text(field.value))
        return false;
    *ret_value = trimmed(field.value, strlen(field.value));
    return true;
}

bool head_response_has_body(int status, bool to_head_request) {
    return !to_head_request && status != 204 && status != 304;
}

int64_t head_declared_length(const struct http_head *head) {
    if (head->status == 101 || head->status == 204) return HTTP_LENGTH_UNKNOWN;
    if (head->length != 0) return head->length;
    if (head->status) return head->status == 304 ? HTTP_LENGTH_UNKNOWN : 0;
    bool body_expected =
        text_equal(head->method, "POST") || text_equal(head->method, "PUT") || text_equal(head->method, "PATCH");
    return body_expected ? 0 : HTTP_LENGTH_UNKNOWN;
}

const char *head_date(struct head_date *cache, int64_t wall_s) {
    static const char days[][4] = { "Sun", "Mon", "Tue", "Wed", "Thu", "Fri", "Sat" };
    static const char months[][4] = {
        "Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"
    };
    struct tm tm;
    if ((cache->wall_s == wall_s && cache->text[0]) || !gmtime_r(&(time_t){ wall_s }, &tm)) return cache->text;
    cache->wall_s = wall_s;
    (void)snprintf(cache->text, sizeof cache->text, "%s, %02d %s %d %02d:%02d:%02d GMT", days[tm.tm_wday], tm.tm_mday,
                   months[tm.tm_mon], tm.tm_year + 1900, tm.tm_hour, tm.tm_min, tm.tm_sec);
    return cache->text;
}
