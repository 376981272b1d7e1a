#include "nodelet/egress/denials.h"

#include "bothy/v1/types.pb-c.h"
#include "common/base/mem.h"
#include "common/base/text.h"
#include "proto/wire/message.h"

#include <stdlib.h>
#include <string.h>

static bool is_same(const Bothy__V1__Denial *a, const Bothy__V1__Denial *b) {
    return a->port == b->port && text_equal(a->host, b->host) && text_equal(a->reason, b->reason);
}

static void drop(struct denials *denials, size_t index) {
    message_free(denials->items[index].message);
    memmove(&denials->items[index], &denials->items[index + 1], (--denials->count - index) * sizeof *denials->items);
}

/* The brackets of an IPv6 address mean something to a shell. Nothing else in a rule or a name does. */
static char *remedy_for(const Bothy__Internal__V1__Placement *placement, const char *rule) {
    const char *quote = rule[0] == '[' ? "'" : "";
    if (placement->sandbox) return mem_printf("bothy run --allow %s%s%s", quote, rule, quote);
    return mem_printf("bothy egress allow %s %s%s%s", placement->name, quote, rule, quote);
}

void denials_add(struct denials *denials, const Bothy__Internal__V1__Placement *placement,
                 const Bothy__V1__Denial *denial, int64_t time_us) {
    int64_t first_us = time_us;
    for (size_t i = 0; i < denials->count; i++) {
        if (!is_same(denials->items[i].message, denial)) continue;
        first_us = denials->items[i].first_us;
        drop(denials, i);
    }
    if (denials->count == DENIALS_MAX) drop(denials, 0);
    if (!denials->items) denials->items = mem_alloc(DENIALS_MAX, sizeof *denials->items);
    Bothy__V1__Denial complete = *denial;
    scoped(drop_mem) char *remedy = complete.remedy =
        denial->rule[0] ? remedy_for(placement, denial->rule) : mem_strdup("");
    denials->items[denials->count++] = (struct denial){ message_clone(&complete), first_us, time_us };
}

size_t denials_between(const struct denials *denials, int64_t start_us, int64_t end_us,
                       Bothy__V1__Denial *out[DENIALS_MAX]) {
    size_t count = 0;
    for (size_t i = 0; i < denials->count; i++)
        if (denials->items[i].last_us >= start_us && denials->items[i].first_us <= end_us)
            out[count++] = denials->items[i].message;
    return count;
}

void denials_free(struct denials *denials) {
    while (denials->count) drop(denials, denials->count - 1);
    free(take_ptr(&denials->items));
}
