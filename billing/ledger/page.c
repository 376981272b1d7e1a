#include "billing/ledger/page.h"

#include "common/base/mem.h"

#include <inttypes.h>
#include <stdio.h>

struct page_name page_name(const char *tenant, struct page page) {
    struct page_name name;
    (void)snprintf(name.text, sizeof name.text, "%s:%08" PRIu64 ":%010" PRIu64, tenant, page.hour, page.number);
    return name;
}

/* Takes "<hour><mark><number>", and leaves what follows a further mark in *rest. */
static bool take_page(char **rest, const char *mark, struct page *ret_page) {
    *ret_page = (struct page){ 0 };
    const char *hour = strsep(rest, mark), *number = strsep(rest, mark);
    return number && text_parse_u64(hour, &ret_page->hour) && text_parse_u64(number, &ret_page->number) &&
           ret_page->hour <= CLOCK_SECONDS_MAX / SECONDS_PER_HOUR;
}

bool page_name_parse(const char *text, char ret_tenant[NAME_CHARS_MAX + 1], struct page *ret_page) {
    struct page_name copy;
    struct err err;
    text_copy(copy.text, text);
    char *rest = copy.text;
    text_copy_into(ret_tenant, NAME_CHARS_MAX + 1, strsep(&rest, ":"));
    return name_check("", ret_tenant, &err) == 0 && take_page(&rest, ":", ret_page) && !rest;
}

struct page_name page_path(const char *tenant, struct page page, uint32_t volume) {
    struct page_name path;
    struct short_text month = month_text(date_in_utc((int64_t)page.hour * SECONDS_PER_HOUR).month);
    (void)snprintf(path.text, sizeof path.text, USAGE_FOLDER "/%s/%s/%08" PRIu64 "-%" PRIu64 "-%" PRIu32, tenant,
                   page.number ? LATE_FOLDER : month.text, page.hour, page.number, volume);
    return path;
}

bool page_file_parse(const char *file, struct page *ret_page) {
    struct page_name copy;
    text_copy(copy.text, file);
    char *rest = copy.text;
    return take_page(&rest, "-", ret_page) && rest && text_equal(rest, "0");
}

void pages_free(struct pages *pages) {
    free(take_ptr(&pages->items));
    pages->count = 0;
}

size_t pages_find(const struct pages *pages, uint64_t hour) {
    size_t first = 0;
    for (size_t count = pages->count; count;) {
        size_t half = count / 2;
        bool is_before = pages->items[first + half].hour < hour;
        first += is_before ? half + 1 : 0;
        count = is_before ? count - half - 1 : half;
    }
    return first;
}

uint64_t pages_first_second(const struct pages *pages, struct range range) {
    for (size_t i = pages_find(pages, range.time.start / SECONDS_PER_HOUR); i < pages->count; i++) {
        const struct page *page = &pages->items[i];
        if (page->number >= range.first_page && page->number < range.end_page)
            return MIN(MAX(page->hour * SECONDS_PER_HOUR, range.time.start), range.time.end);
    }
    return range.time.end;
}
