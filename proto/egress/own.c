#include "proto/egress/own.h"

#include <errno.h>
#include <ifaddrs.h>

int rules_add_own_addresses(struct rules *rules, struct err *err) {
    struct ifaddrs *list;
    if (getifaddrs(&list) < 0) return err_set(err, ERR_INTERNAL, errno, "cannot list this machine's addresses");
    for (const struct ifaddrs *each = list; each; each = each->ifa_next) {
        struct rule rule = { .text = "", .kind = RULE_RANGE, .range.bits = 128, .last_port = UINT16_MAX };
        if (each->ifa_addr && address_from_socket(each->ifa_addr, &rule.range.first, NULL)) rules_add(rules, rule);
    }
    freeifaddrs(list);
    return 0;
}
