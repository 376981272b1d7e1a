#include "edge/proxy/host.h"

#include "common/base/mem.h"
#include "common/base/text.h"

#include <strings.h>

/* Without the port, and without the dot that may end an absolute name. */
static size_t name_len(const char *authority) {
    size_t len = strcspn(authority, ":");
    return len > 0 && authority[len - 1] == '.' ? len - 1 : len;
}

/* A route has one name only, so a port with a leading zero is none. */
static struct route_target parse_automatic(const char *label) {
    struct route_target target = { 0 };
    size_t digits = strspn(label, "0123456789");
    if (digits == 0 || digits > sizeof "65535" - 1 || label[0] == '0' || label[digits] != '-') return target;
    const char *id = label + digits + 1;
    unsigned long port = strtoul(label, NULL, 10);
    if (port > UINT16_MAX || strspn(id, "abcdefghijklmnopqrstuvwxyz0123456789") != ID_CHARS || id[ID_CHARS])
        return target;
    target.port = (uint16_t)port;
    text_copy(target.workspace_id, id);
    return target;
}

bool host_read(const char *authority, const char *domain, const struct catalog *catalog, struct route_host *ret_host) {
    size_t len = name_len(authority), domain_len = name_len(domain);
    bool is_beneath = len > domain_len && authority[len - domain_len - 1] == '.' &&
                      strncasecmp(authority + len - domain_len, domain, domain_len) == 0;
    if (is_beneath) len -= domain_len + 1;
    /* A name has no dot and a domain has one, so neither can be reached as the other. */
    if (len > HOST_CHARS_MAX || !memchr(authority, '.', len) != is_beneath) len = 0;
    text_copy_into(ret_host->label, len + 1, authority);
    ret_host->target = parse_automatic(ret_host->label);
    return is_beneath || catalog_route(catalog, ret_host->label);
}
