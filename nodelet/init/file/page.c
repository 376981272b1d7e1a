#include "nodelet/init/file/page.h"

#include "common/base/mem.h"
#include "common/base/text.h"

#include <sys/param.h>

char *file_page_token(const char *name) {
    char *token = mem_alloc(2 * strlen(name) + 1, 1);
    text_hex(slice_str(name), token);
    return token;
}

static bool parse_token(const char *token, char name[NAME_MAX + 1]) {
    size_t digits = strspn(token, "0123456789abcdef");
    if (token[digits] || digits % 2 || digits / 2 > NAME_MAX) return false;
    for (size_t i = 0; i < digits / 2; i++)
        if (!(name[i] = (char)strtoul((char[]){ token[2 * i], token[2 * i + 1], '\0' }, NULL, 16))) return false;
    return true;
}

int file_page_begin(struct file_page *page, size_t size, const char *token, struct err *err) {
    *page = (struct file_page){ .size = size ? MIN(size, FILE_PAGE_ITEMS_MAX) : FILE_PAGE_ITEMS_DEFAULT };
    if (!parse_token(token, page->after))
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "`page_token` is not one that this list gave; start again");
    page->names = mem_alloc(2 * page->size, sizeof *page->names);
    return 0;
}

static int compare_names(const void *a, const void *b) { return strcmp(*(char *const *)a, *(char *const *)b); }

void file_page_finish(struct file_page *page) {
    qsort(page->names, page->count, sizeof *page->names, compare_names);
    page->more |= page->count > page->size;
    while (page->count > page->size) free(page->names[--page->count]);
}

void file_page_offer(struct file_page *page, const char *name) {
    if (strcmp(name, page->after) <= 0) return;
    /* Once some have been dropped, the front of the array is a whole page in order. */
    if (page->more && strcmp(name, page->names[page->size - 1]) > 0) return;
    page->names[page->count++] = mem_strdup(name);
    if (page->count == 2 * page->size) file_page_finish(page);
}

void file_page_free(struct file_page *page) {
    while (page->count > 0) free(page->names[--page->count]);
    free(take_ptr(&page->names));
}
