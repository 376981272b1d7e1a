#include "common/store/s3_xml.h"

#include "common/base/clock.h"
#include "common/base/text.h"

#include <expat.h>
#include <stdlib.h>
#include <string.h>

/* Hands over each element as it ends, as its path from the root and its text. */
struct reader {
    XML_Parser parser;
    struct buf path, text;
    int (*take)(void *ctx, const char *path, const char *text, struct err *err);
    void *ctx;
    struct err *err;
    bool has_failed;
};

static void on_start(void *ctx, const char *name, const char **attributes) {
    struct reader *reader = ctx;
    buf_printf(&reader->path, "/%s", name);
    reader->text.len = 0;
}

static void on_text(void *ctx, const char *text, int len) {
    buf_append(&((struct reader *)ctx)->text, slice_of(text, (size_t)len));
}

static void on_end(void *ctx, const char *name) {
    struct reader *reader = ctx;
    if (reader->has_failed) return;
    reader->has_failed = reader->take(reader->ctx, buf_cstr(&reader->path), buf_cstr(&reader->text), reader->err) < 0;
    if (reader->has_failed) (void)XML_StopParser(reader->parser, XML_FALSE);
    reader->path.len -= 1 + strlen(name);
}

static int parse(struct slice body, struct reader reader) {
    if (!(reader.parser = XML_ParserCreate(NULL))) abort(); /* Out of memory. */
    XML_SetUserData(reader.parser, &reader);
    XML_SetElementHandler(reader.parser, on_start, on_end);
    XML_SetCharacterDataHandler(reader.parser, on_text);
    bool parsed = XML_Parse(reader.parser, (const char *)body.ptr, (int)body.len, XML_TRUE) == XML_STATUS_OK;
    XML_ParserFree(reader.parser);
    buf_free(&reader.path);
    buf_free(&reader.text);
    if (reader.has_failed) return -1;
    return parsed ? 0 : err_set(reader.err, ERR_UNAVAILABLE, 0, "the store's answer is not XML; check `s3_endpoint`");
}

static int take_failure(void *ctx, const char *path, const char *text, struct err *err) {
    struct s3_failure *failure = ctx;
    if (text_equal(path, "/Error/Code")) text_copy(failure->code, text);
    if (text_equal(path, "/Error/Message")) text_copy(failure->message, text);
    return 0;
}

struct s3_failure s3_xml_failure(struct slice body) {
    struct s3_failure failure = { "", "" };
    (void)parse(body, (struct reader){ .take = take_failure, .ctx = &failure, .err = &(struct err){ 0 } });
    return failure;
}

struct listing {
    const char *prefix;
    store_visit_fn *visit;
    void *ctx;
    struct buf *token;
    char name[1024];
    struct store_entry entry;
    bool is_truncated, is_whole;
};

static int end_entry(struct listing *listing, bool is_folder, struct err *err) {
    struct store_entry entry = listing->entry;
    listing->entry = (struct store_entry){ 0 };
    if (!is_folder && !entry.written_us) return err_set(err, ERR_UNAVAILABLE, 0, "the store's listing lacks a time");
    *strchrnul(listing->name, '/') = '\0';
    entry.name = listing->name;
    entry.is_folder = is_folder;
    return entry.name[0] ? listing->visit(listing->ctx, &entry, err) : 0;
}

static int take_listed(void *ctx, const char *whole_path, const char *text, struct err *err) {
    struct listing *listing = ctx;
    const char *path = text_after(whole_path, "/ListBucketResult") ?: "?";
    listing->is_whole = !path[0];
    if (text_equal(path, "/Contents/Key") || text_equal(path, "/CommonPrefixes/Prefix"))
        text_copy(listing->name, text_after(text, listing->prefix) ?: "");
    if (text_equal(path, "/Contents/Size")) (void)text_parse_u64(text, &listing->entry.bytes);
    if (text_equal(path, "/Contents/LastModified")) return clock_parse(text, &listing->entry.written_us, err);
    if (text_equal(path, "/IsTruncated")) listing->is_truncated = text_equal(text, "true");
    if (text_equal(path, "/NextContinuationToken")) buf_append(listing->token, slice_str(text));
    bool is_folder = text_equal(path, "/CommonPrefixes");
    return is_folder || text_equal(path, "/Contents") ? end_entry(listing, is_folder, err) : 0;
}

int s3_xml_listing(struct slice body, const char *prefix, store_visit_fn *visit, void *ctx, struct buf *token,
                   struct err *err) {
    struct listing listing = { prefix, visit, ctx, token };
    token->len = 0;
    if (parse(body, (struct reader){ .take = take_listed, .ctx = &listing, .err = err }) < 0) return -1;
    if (!listing.is_truncated) token->len = 0;
    if (listing.is_whole && (token->len || !listing.is_truncated)) return 0;
    return err_set(err, ERR_UNAVAILABLE, 0, "the store's answer is no listing; check `s3_endpoint`");
}
