#include "nodelet/init/service/status_line.h"

#include <ctype.h>

/* A # is any digit. */
static const char form[] = "HTTP/1.# ###";
#define FORM_BYTES (sizeof form - 1)

static int parse_one(struct slice head) {
    for (size_t i = 0; i < FORM_BYTES && i < head.len; i++)
        if (form[i] == '#' ? !isdigit(head.ptr[i]) : head.ptr[i] != (uint8_t)form[i]) return -1;
    if (head.len <= FORM_BYTES) return 0;
    const uint8_t *digits = head.ptr + FORM_BYTES - 3;
    if (digits[0] == '0' || !isspace(digits[3])) return -1;
    return (digits[0] - '0') * 100 + (digits[1] - '0') * 10 + digits[2] - '0';
}

int status_line_parse(struct slice response) {
    int if_unfinished = response.len < STATUS_LINE_BYTES_MAX ? 0 : -1;
    struct slice rest = slice_of(response.ptr, if_unfinished ? STATUS_LINE_BYTES_MAX : response.len), interim;
    for (;;) {
        int status = parse_one(rest);
        if (status < 100 || status >= 200) return status ?: if_unfinished;
        const uint8_t *end = memmem(rest.ptr, rest.len, "\r\n\r\n", 4);
        if (!end) return if_unfinished;
        (void)slice_take(&rest, (size_t)(end - rest.ptr) + 4, &interim);
    }
}
