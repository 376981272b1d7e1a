#include "proto/wire/reference.h"

#include "common/base/mem.h"
#include "common/base/text.h"

#include <stdio.h>

#define DIGITS "0123456789"
#define LOWER "abcdefghijklmnopqrstuvwxyz"
#define UPPER "ABCDEFGHIJKLMNOPQRSTUVWXYZ"

static bool is_all(const char *text, const char *allowed) { return *text && !text[strspn(text, allowed)]; }

/* Returns what follows the labels, or NULL. */
static const char *skip_domain(const char *text) {
    for (;; text++) {
        size_t len = strspn(text, LOWER UPPER DIGITS "-");
        if (!len || text[0] == '-' || text[len - 1] == '-') return NULL;
        if (*(text += len) != '.') return text;
    }
}

static bool is_host(const char *text) {
    size_t len = *text == '[' ? strspn(text + 1, DIGITS "abcdefABCDEF:") : 0;
    const char *rest = !len ? skip_domain(text) : text[len + 1] == ']' ? text + len + 2 : NULL;
    uint64_t port;
    return rest && (!*rest || (*rest == ':' && text_parse_u64(rest + 1, &port) && port >= 1 && port <= UINT16_MAX));
}

/* Words are joined by a slash, a dot, one or two underscores, or any number of hyphens. */
static bool is_path(const char *text) {
    for (size_t len; (len = strspn(text, LOWER DIGITS));) {
        if (!*(text += len)) return true;
        text += text_after(text, "__") ? 2 : strchr("/._", *text) ? 1 : strspn(text, "-");
    }
    return false;
}

static bool is_digest(const char *text) {
    const char *short_hex = text_after(text, "sha256:"), *hex = short_hex ?: text_after(text, "sha512:");
    return hex && is_all(hex, DIGITS "abcdef") && strlen(hex) == (short_hex ? 64 : 128);
}

static char *cut(char *at) {
    if (at) *at++ = '\0';
    return at;
}

static const char *find_fault(char *name, struct reference *out) {
    const char *digest = cut(strchr(name, '@')), *tag = cut(strchr(strrchr(name, '/') ?: name, ':'));
    if (strlen(name) > REFERENCE_NAME_CHARS_MAX) return "it is too long";
    size_t first_len = strcspn(name, "/");
    bool has_host = name[first_len] && (strcspn(name, ".:" UPPER) < first_len || text_after(name, "localhost/"));
    const char *host = has_host ? name : REFERENCE_HUB, *path = has_host ? cut(name + first_len) : name;
    if (!is_host(host)) return "what comes before the first slash is no host and port";
    if (!is_path(path)) return "its path may have only a-z and 0-9, with / . _ or - between them";
    if (!has_host && strlen(path) == 64 && is_all(path, DIGITS "abcdef")) return "it would pass for a digest";
    if (tag && (!is_all(tag, LOWER UPPER DIGITS "_.-") || strchr(".-", *tag) || strlen(tag) > REFERENCE_TAG_CHARS_MAX))
        return "its tag may have up to 128 letters, digits and _ . -, and cannot start with . or -";
    if (digest && !is_digest(digest)) return "what follows the @ is not sha256: and 64 hex digits";
    text_copy(out->host, host);
    text_lower(out->host);
    /* In small letters it would be read back as a name on the Hub. */
    if (!strpbrk(out->host, ".:") && !text_equal(out->host, "localhost"))
        return "a path has no capitals, and a registry's name needs a dot or a port";
    if (text_equal(out->host, "index." REFERENCE_HUB)) text_copy(out->host, REFERENCE_HUB);
    bool is_official = text_equal(out->host, REFERENCE_HUB) && !strchr(path, '/');
    (void)snprintf(out->path, sizeof out->path, "%s%s", is_official ? "library/" : "", path);
    text_copy(out->tag, tag ?: digest ? "" : "latest");
    text_copy(out->digest, digest ?: "");
    return NULL;
}

int reference_parse(const char *text, struct reference *ret_reference, struct err *err) {
    scoped(drop_mem) char *copy = mem_strdup(text);
    const char *fault = text_after(text, "sha256:") ? "it is a digest" : find_fault(copy, ret_reference);
    if (!fault) return 0;
    return err_set(err, ERR_INVALID_ARGUMENT, 0,
                   "\"%.150s\" cannot name an image: %s; write one like node:22 or ghcr.io/acme/app:1.2", text, fault);
}

static struct reference_text join(const char *host, const char *path, const char *tag, const char *digest) {
    struct reference_text out;
    (void)snprintf(out.text, sizeof out.text, "%s%s%s%s%s%s%s", host, *host ? "/" : "", path, *tag ? ":" : "", tag,
                   *digest ? "@" : "", digest);
    return out;
}

struct reference_text reference_full(const struct reference *reference) {
    return join(reference->host, reference->path, reference->tag, reference->digest);
}

struct reference_text reference_short(const struct reference *reference) {
    const char *path = reference->path, *official = text_after(path, "library/");
    size_t first_len = strcspn(path, "/");
    bool looks_like_host = path[first_len] && (strcspn(path, ".") < first_len || text_after(path, "localhost/"));
    bool is_hub = text_equal(reference->host, REFERENCE_HUB) && !looks_like_host;
    bool is_latest = text_equal(reference->tag, "latest") && !reference->digest[0];
    return join(is_hub ? "" : reference->host, is_hub && official && !strchr(official, '/') ? official : path,
                is_latest ? "" : reference->tag, reference->digest);
}

int reference_shorten(const char *text, struct reference_text *ret_name, struct err *err) {
    struct reference reference;
    if (reference_parse(text, &reference, err) < 0) return -1;
    *ret_name = reference_short(&reference);
    return 0;
}
