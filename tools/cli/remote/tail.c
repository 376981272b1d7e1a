#include "tools/cli/remote/tail.h"

#include <string.h>
#include <sys/param.h>

#define LINES_DEFAULT 100
#define LINES_MAX 1000000

int tail_print(struct session *session, const struct args *args, const struct tail *tail, void *query) {
    unsigned wanted = LINES_DEFAULT;
    if (args_number(args, "lines", 1, LINES_MAX, &wanted, session->err) < 0) return -1;
    scoped(buf_free) struct buf found = { 0 };
    json_auto_t *as_json = json_array();
    struct {
        size_t count;
        const void *const *items;
        const char *next_page_token;
    } page = { 0 };
    size_t count = 0;
    do {
        const void *result = tail->ask(session, query, page.next_page_token);
        if (!result) return -1;
        memcpy(&page, result, sizeof page);
        json_auto_t *answer = session->json ? result_json(result) : NULL;
        (void)json_array_extend(as_json, json_object_get(answer, tail->field));
        buf_append(&found, slice_of(page.items, page.count * sizeof *page.items));
        count += page.count;
    } while (page.next_page_token[0] && count < wanted);
    struct table table = session->json ? (struct table){ 0 } : session_table(session, tail->heading);
    for (size_t i = MIN(count, wanted); i-- > 0;)
        session->json ? output_json(json_incref(json_array_get(as_json, i)))
                      : tail->add_row(&table, ((const void **)found.ptr)[i]);
    if (!session->json) table_print(&table);
    return 0;
}
