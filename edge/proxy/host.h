/* Routes' host names: <port>-<workspace id> or a chosen name, beneath the workspace domain; or a tenant's domain. */
#pragma once

#include "common/crypto.h"
#include "edge/directory/catalog.h"

#define HOST_CHARS_MAX 253

/* A port of a workspace. */
struct route_target {
    char workspace_id[ID_CHARS + 1];
    uint16_t port;
};

struct route_host {
    char label[HOST_CHARS_MAX + 1]; /* What comes before the workspace domain, or else the whole name. */
    struct route_target target;     /* Of an automatic route. Otherwise the port is 0. */
};

/* False if the request is for the API: any host is that is neither beneath the domain nor a route's. Ports are not
 * compared, since a load balancer in front may listen on another. A label that can name no route is left empty. */
bool host_read(const char *authority, const char *domain, const struct catalog *catalog, struct route_host *ret_host);
