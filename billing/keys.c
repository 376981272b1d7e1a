#include "billing/keys.h"

#include <inttypes.h>
#include <stdio.h>

#define HOURS_PER_DAY 24
#define HOUR_DIGITS 8

struct short_text index_day_start(uint64_t day) {
    struct short_text start;
    (void)snprintf(start.text, sizeof start.text, "%07" PRIu64, day);
    return start;
}

/* The creation is in milliseconds and hex to keep a member within 64 bytes. Past that Redis gives up its compact form,
 * and the index of each sandbox takes a kilobyte. */
struct index_member index_member_of(const Life *life, uint64_t hour) {
    const Bothy__Internal__V1__Placement *placement = life->placement;
    struct index_member member;
    (void)snprintf(member.text, sizeof member.text, "%s:%012" PRIx64 ":%s:%0*" PRIu64 ":%" PRIu64,
                   index_day_start(hour / HOURS_PER_DAY).text, (uint64_t)placement->create_time_us / 1000,
                   placement->id, HOUR_DIGITS, hour, placement->generation);
    return member;
}

bool index_member_parse(const char *member, struct chunk_name *ret_name) {
    struct index_member copy;
    text_copy(copy.text, member);
    char *rest = copy.text;
    (void)strsep(&rest, ":");
    (void)strsep(&rest, ":");
    if (!rest) return false;
    text_copy(ret_name->text, rest);
    const char *workspace_id = strsep(&rest, ":"), *hour = strsep(&rest, ":");
    text_copy(ret_name->workspace_id, workspace_id);
    return rest && strlen(hour) == HOUR_DIGITS && text_parse_u64(hour, &ret_name->hour);
}
