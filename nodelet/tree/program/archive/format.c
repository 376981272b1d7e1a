#include "nodelet/tree/program/archive/format.h"

#include "common/base/text.h"
#include "proto/tree/path.h"

#include <ctype.h>
#include <jansson.h>
#include <limits.h>

#define FORMAT_NAME "bothy-snapshot"
#define WHITEOUT ".wh."
/* OCI cannot hold a file whose own name starts like a whiteout's. Here such a name gets this in front. */
#define LITERAL ".wh..wh..name"

void format_write_manifest(const struct tree_image *image, struct buf *out) {
    struct tree_image shown = *image;
    text_make_printable(shown.name); /* It may have been cut inside a character. */
    json_auto_t *manifest = json_pack("{s:s, s:i, s:{s:s, s:s}}", "format", FORMAT_NAME, "version", FORMAT_VERSION,
                                      "image", "name", shown.name, "digest", shown.digest);
    scoped(drop_mem) char *text = json_dumps(manifest, JSON_INDENT(2));
    if (!text) abort();
    buf_printf(out, "%s\n", text);
}

int format_read_manifest(struct slice text, struct tree_image *ret_image, struct err *err) {
    json_error_t problem;
    json_auto_t *manifest =
        json_loadb(text.len ? (const char *)text.ptr : "", text.len, JSON_REJECT_DUPLICATES, &problem);
    const char *format, *name, *digest;
    json_int_t version;
    if (!manifest || json_unpack_ex(manifest, &problem, 0, "{s:s, s:I}", "format", &format, "version", &version) < 0)
        return format_refuse(err, "has a bad " FORMAT_MANIFEST ": %s", problem.text);
    if (!text_equal(format, FORMAT_NAME))
        return format_refuse(err, "has the format \"%.100s\"; import one that bothy exported", format);
    if (version != FORMAT_VERSION)
        return err_set(err, ERR_UNSUPPORTED_VERSION, 0,
                       "the archive has version %lld, and this node reads version %d; upgrade the node",
                       (long long)version, FORMAT_VERSION);
    if (json_unpack_ex(manifest, &problem, 0, "{s:{s:s, s:s}}", "image", "name", &name, "digest", &digest) < 0)
        return format_refuse(err, "has a bad " FORMAT_MANIFEST ": %s", problem.text);
    text_copy(ret_image->name, name);
    text_copy(ret_image->digest, digest);
    return 0;
}

char *format_entry_name(const char *path, enum format_kind kind) {
    scoped(buf_free) struct buf name = { 0 };
    buf_printf(&name, FORMAT_ROOT);
    for (const char *part = path; *part++ == '/';) {
        int len = (int)strcspn(part, "/");
        buf_printf(&name, "/%s%s%.*s", kind == FORMAT_WHITEOUT && !part[len] ? WHITEOUT : "",
                   text_after(part, WHITEOUT) ? LITERAL : "", len, part);
        part += len;
    }
    if (kind == FORMAT_OPAQUE_MARK) buf_printf(&name, "/" FORMAT_OPAQUE);
    return mem_strdup(buf_cstr(&name));
}

/* The file's own name, or NULL if the part is no file's. */
static const char *unescape(const char *part) {
    if (!text_after(part, WHITEOUT)) return part;
    const char *name = text_after(part, LITERAL);
    return name && text_after(name, WHITEOUT) ? name : NULL;
}

static bool is_file_name(const char *name) {
    return name && *name && !text_equal(name, ".") && !text_equal(name, "..") && strlen(name) <= NAME_MAX;
}

static int read_parts(char *rest, struct buf *path, enum format_kind *kind, const char **ret_fault) {
    bool rooted = false;
    *ret_fault = "which is outside " FORMAT_ROOT "/";
    if (*rest == '/') return -1;
    for (const char *part; (part = strsep(&rest, "/"));) {
        if (!*part || text_equal(part, ".")) continue;
        if (!rooted) {
            if (!(rooted = text_equal(part, FORMAT_ROOT))) return -1;
            continue;
        }
        *ret_fault = text_equal(part, "..") ? "whose \"..\" could lead outside" : "which is no possible path";
        if (*kind != FORMAT_FILE) return -1;
        const char *name = unescape(part);
        if (!name) *kind = text_equal(part, FORMAT_OPAQUE) ? FORMAT_OPAQUE_MARK : FORMAT_WHITEOUT;
        if (*kind == FORMAT_OPAQUE_MARK) continue;
        if (*kind == FORMAT_WHITEOUT) name = unescape(part + strlen(WHITEOUT));
        if (!is_file_name(name)) return -1;
        buf_printf(path, "/%s", name);
    }
    return rooted ? 0 : -1;
}

char *format_entry_path(const char *name, enum format_kind *ret_kind, struct err *err) {
    scoped(drop_mem) char *copy = mem_strdup(name);
    scoped(buf_free) struct buf path = { 0 };
    const char *fault;
    *ret_kind = FORMAT_FILE;
    if (read_parts(copy, &path, ret_kind, &fault) == 0) return mem_strdup(buf_cstr(&path));
    (void)format_refuse(err, "names \"%.300s\", %s; remove that entry", name, fault);
    return NULL;
}

enum format_xattr format_judge_xattr(const char *name) {
    if (text_after(name, "user.") || text_equal(name, "security.capability") ||
        text_equal(name, "system.posix_acl_access") || text_equal(name, "system.posix_acl_default"))
        return FORMAT_XATTR_KEPT;
    return text_after(name, "trusted.") ? FORMAT_XATTR_FORBIDDEN : FORMAT_XATTR_FOREIGN;
}

char *format_xattr_name(const char *escaped) {
    char *name = mem_strdup(escaped), *out = name;
    for (const char *in = escaped; *in; in++) {
        bool escape = in[0] == '%' && isxdigit((uint8_t)in[1]) && isxdigit((uint8_t)in[2]);
        long byte = escape ? strtol((char[]){ in[1], in[2], '\0' }, NULL, 16) : 0;
        *out++ = byte ? (char)byte : *in;
        if (byte) in += 2;
    }
    *out = '\0';
    return name;
}
