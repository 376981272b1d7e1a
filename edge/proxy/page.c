#include "edge/proxy/page.h"

#include "common/base/fs.h"
#include "common/base/mem.h"
#include "common/base/text.h"

static const char built_in[] =
    "<!doctype html>\n"
    "<html lang=\"en\">\n"
    "<meta charset=\"utf-8\">\n"
    "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
    "<meta name=\"color-scheme\" content=\"light dark\">\n"
    "<title>{{title}}</title>\n"
    "<style>\n"
    "body { font: 1rem/1.5 system-ui, sans-serif; max-width: 34rem; margin: 18vh auto 0; padding: 0 1.5rem }\n"
    "h1 { font-size: 1.5rem; margin: 0 } p { overflow-wrap: anywhere } small { opacity: .7 }\n"
    "code { background: #8883; border-radius: .25rem; padding: .1rem .3rem }\n"
    "</style>\n"
    "<main>\n"
    "<h1>{{title}}</h1>\n"
    "<p>{{message}}</p>\n"
    "<p>{{link}}</p>\n"
    "<p><small>{{status}} {{reason}} &middot; {{host}}</small></p>\n"
    "</main>\n"
    "</html>\n";

enum slot { STATUS, REASON, TITLE, MESSAGE, HOST, LINK, SLOT_COUNT };
static const char *const slot_names[SLOT_COUNT] = { "status", "reason", "title", "message", "host", "link" };

/* Of the "{{" at the start: its slot and what follows it, or SLOT_COUNT. */
static enum slot read_slot(const char *text, const char **ret_rest) {
    text += 2 + strspn(text + 2, " ");
    for (enum slot slot = 0; slot < SLOT_COUNT; slot++) {
        const char *rest = text_after(text, slot_names[slot]);
        if (rest && (*ret_rest = text_after(rest + strspn(rest, " "), "}}"))) return slot;
    }
    return SLOT_COUNT;
}

int page_check_template(const char *name, struct slice text, struct err *err) {
    if (!text_is_utf8(text) || memchr(text.ptr ?: (const uint8_t *)"", 0, text.len))
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "%s is not UTF-8 text; save it as that", name);
    scoped(drop_mem) char *copy = mem_copy(text.ptr ?: (const uint8_t *)"", text.len);
    unsigned line = 1;
    bool tells = false;
    for (const char *at = copy, *rest; *at; line += *at++ == '\n') {
        if (!text_after(at, "{{")) continue;
        enum slot slot = read_slot(at, &rest);
        tells |= slot == TITLE || slot == MESSAGE;
        /* Braces also meet in styles and scripts; only a word between them is meant as a slot. */
        size_t len = strspn(at + 2, " _abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ");
        if (slot == SLOT_COUNT && len && text_after(at + 2 + len, "}}"))
            return err_set(err, ERR_INVALID_ARGUMENT, 0,
                           "%s:%u: there is no {{%.*s}}; use status, reason, title, message, host or link", name, line,
                           (int)len, at + 2);
    }
    return tells ? 0 : err_set(err, ERR_INVALID_ARGUMENT, 0, "%s would not say what is wrong; add {{message}}", name);
}

char *page_load_template(const char *path, struct err *err) {
    if (!path[0]) return mem_strdup(built_in);
    scoped(buf_free) struct buf text = { 0 };
    if (fs_read(AT_FDCWD, path, PAGE_TEMPLATE_BYTES_MAX, &text, err) < 0 ||
        page_check_template(path, buf_slice(&text), err) < 0)
        return NULL;
    buf_consume(&text, text_mark_len(buf_slice(&text)));
    return mem_strdup(buf_cstr(&text));
}

static void put_text(struct buf *out, const char *text, size_t len) {
    for (const char *c = text; c < text + len; c++)
        strchr("&<>\"'", *c) ? buf_printf(out, "&#%d;", *c) : buf_append(out, slice_of(c, 1));
}

/* An error's text is a clause, with commands between backticks. */
static void put_sentence(struct buf *out, const char *text) {
    size_t start = out->len;
    bool in_code = false;
    for (size_t len; *text; text += len + !!text[len]) {
        len = strcspn(text, "`");
        put_text(out, text, len);
        if (text[len]) buf_append(out, slice_str((in_code = !in_code) ? "<code>" : "</code>"));
    }
    buf_append(out, slice_str(in_code ? "</code>." : "."));
    if (out->ptr[start] >= 'a' && out->ptr[start] <= 'z') out->ptr[start] -= 'a' - 'A';
}

static const char *title_of(const struct page *page) {
    switch (page->err->reason) {
    case ERR_ROUTE_NOT_FOUND: return "There is no such route";
    case ERR_NOTHING_LISTENS: return "Nothing listens on that port";
    case ERR_WORKSPACE_WAKING: return "Waking up";
    case ERR_WORKSPACE_NOT_RUNNING: return "This workspace is stopped";
    case ERR_BAD_APP_RESPONSE: return "The app's answer was broken";
    case ERR_DEADLINE_EXCEEDED: return "The app is taking too long";
    case ERR_OVER_BUDGET: return "This preview is over budget";
    case ERR_TENANT_SUSPENDED: return "This preview is suspended";
    case ERR_TOKEN_EXPIRED: return "This link has expired";
    case ERR_CROSS_ORIGIN: return page->onward_url ? "Open this private preview?" : "This preview is private";
    default: break;
    }
    return page->status == 401 || page->status == 403 ? "This preview is private"
           : page->status == 429                      ? "Too many requests"
                                                      : "This preview is unavailable";
}

static void put_link(struct buf *out, const char *url) {
    buf_append(out, slice_str("<a href=\""));
    put_text(out, url, strlen(url));
    buf_append(out, slice_str("\">Continue</a>"));
}

static void put_slot(struct buf *out, enum slot slot, const struct page *page) {
    const char *text = slot == TITLE ? title_of(page) : slot == HOST ? page->host : err_reason_name(page->err->reason);
    if (slot == STATUS)
        buf_printf(out, "%d", page->status);
    else if (slot == MESSAGE)
        put_sentence(out, page->err->text);
    else if (slot != LINK)
        put_text(out, text, strlen(text));
    else if (page->onward_url)
        put_link(out, page->onward_url);
}

void page_write(const char *template, const struct page *page, struct buf *out) {
    bool has_link = false;
    for (const char *at; (at = strstr(template, "{{"));) {
        const char *rest;
        enum slot slot = read_slot(at, &rest);
        buf_append(out, slice_of(template, (size_t)(at - template) + (slot == SLOT_COUNT)));
        if (slot != SLOT_COUNT) put_slot(out, slot, page);
        has_link |= slot == LINK;
        template = slot == SLOT_COUNT ? at + 1 : rest;
    }
    buf_append(out, slice_str(template));
    if (!has_link) put_slot(out, LINK, page); /* Or a visitor could not go on. */
}

/* The script keeps the fragment, which no server sees. */
void page_write_bounce(const char *url, struct buf *out) {
    buf_append(out, slice_str("<!doctype html>\n<meta charset=\"utf-8\">\n<title>Opening the preview</title>\n"
                              "<noscript><meta http-equiv=\"refresh\" content=\"0;url="));
    put_text(out, url, strlen(url));
    buf_append(out, slice_str("\"></noscript>\n<p hidden>"));
    put_link(out, url);
    buf_append(out, slice_str("</p>\n<script>location.replace(document.links[0].href + location.hash)</script>\n"));
}
