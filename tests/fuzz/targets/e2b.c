/* What E2B's clients send that we parse ourselves. Input: a line that is a path with its query, and then a form whose
 * boundary is "b". */
#include "edge/e2b/multipart.h"
#include "edge/e2b/url.h"
#include "tests/fuzz/support/fuzz.h"

static enum multipart_event read_form(struct slice input, bool whole, struct buf *out) {
    scoped(multipart_free) struct multipart parts = { 0 };
    struct err err;
    require(multipart_start(&parts, "multipart/form-data; boundary=\"b\"", &err) == 0);
    bool is_in_part = false;
    for (struct slice bytes;;) {
        enum multipart_event event = multipart_next(&parts, &bytes, &err);
        if (event == PART_FAILED) require_sentence(&err);
        if (event == PART_FAILED || event == PARTS_ARE_OVER || (event == PART_AWAITED && !input.len)) return event;
        if (event == PART_AWAITED) {
            require(parts.pending.len < MULTIPART_HEAD_BYTES_MAX);
            multipart_feed(&parts, take_piece(&input, whole));
            continue;
        }
        require(is_in_part == (event != PART_BEGINS));
        is_in_part = event != PART_ENDS;
        if (event != PART_ENDS) buf_append(out, bytes);
        if (event != PART_GOES_ON) buf_append(out, slice_str("|"));
    }
}

static void read_url(const char *url) {
    struct slice words[2];
    if (url_match("/templates/*/files/*", url, words))
        require(words[0].len && !memchr(words[1].ptr, '/', words[1].len));
    scoped(drop_mem) char *decoded = url_decode(slice_str(url), true), *confined = url_confine(url);
    scoped(drop_mem) char *again = url_confine(confined), *closed = mem_printf("%s/", confined);
    require(!decoded || (text_is_utf8(slice_str(decoded)) && strlen(decoded) <= strlen(url)));
    require(confined[0] == '/' && !strstr(closed, "/../") && text_equal(confined, again));
    json_decref(url_read_query(url));
}

void fuzz(struct slice input) {
    scoped(drop_mem) char *url = take_line(&input);
    read_url(url);
    scoped(buf_free) struct buf at_once = { 0 }, in_pieces = { 0 };
    require(read_form(input, true, &at_once) == read_form(input, false, &in_pieces));
    require(slice_equal(buf_slice(&at_once), buf_slice(&in_pieces)));
}
