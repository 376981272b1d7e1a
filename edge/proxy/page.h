/* Pages: the HTML that browsers get from the edge itself, made from a template that the operator may replace. It has
 * {{status}}, {{reason}}, {{title}}, {{message}}, {{host}} and {{link}}. No I/O but for loading. */
#pragma once

#include "common/base/buf.h"
#include "common/base/err.h"

#define PAGE_TEMPLATE_BYTES_MAX (256 * KIB)

/* From that file, or the built-in one for "". The caller frees it. */
char *page_load_template(const char *path, struct err *err);
int page_check_template(const char *name, struct slice text, struct err *err); /* `name` is for the error. */

struct page {
    int status;
    const struct err *err;
    const char *host;
    const char *onward_url; /* Where "Continue" leads, or NULL. */
};
void page_write(const char *template, const struct page *page, struct buf *out);
void page_write_bounce(const char *url, struct buf *out); /* One that goes on to the URL at once. */
