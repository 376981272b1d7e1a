/* A page of a directory: the first few names after a given one, in the order of their bytes, picked from names that
 * come in any order. It holds at most twice the page, however many are offered. No I/O. Owns: copies of the names. */
#pragma once

#include "common/base/err.h"

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>

#define FILE_PAGE_ITEMS_DEFAULT 100
#define FILE_PAGE_ITEMS_MAX 1000

struct file_page {
    char after[NAME_MAX + 1];
    size_t size;
    char **names;
    size_t count;
    bool more; /* Names were offered that come after all of these. */
};

/* From a request's `page_size` and `page_token`. */
int file_page_begin(struct file_page *page, size_t size, const char *token, struct err *err);
void file_page_offer(struct file_page *page, const char *name);
/* Leaves the page in `names`, in order. */
void file_page_finish(struct file_page *page);
void file_page_free(struct file_page *page); /* Accepts a zeroed one. Fits scoped(). */

/* For the page that follows that name. The caller frees it. */
char *file_page_token(const char *name);
