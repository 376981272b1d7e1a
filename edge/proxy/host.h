/* Routes' host names: <port>-<workspace id>.<workspace domain>. */
#pragma once

#include "common/crypto.h"

struct route_name {
    char workspace_id[ID_CHARS + 1];
    uint16_t port;
};

/* Whether the authority lies beneath the domain; if so, *ret_label is what comes before. Ports are not compared, since
 * a load balancer in front may listen on another. */
bool host_is_beneath(const char *authority, const char *domain, struct slice *ret_label);
/* A route has one name only, so a port with a leading zero is none. */
bool host_parse_label(struct slice label, struct route_name *ret_name);
