#include "edge/proxy/host.h"

#include "common/base/mem.h"
#include "common/base/text.h"

#include <strings.h>

/* Without the port, and without the dot that may end an absolute name. */
static size_t name_len(const char *authority) {
    size_t len = strcspn(authority, ":");
    return len > 0 && authority[len - 1] == '.' ? len - 1 : len;
}

bool host_is_beneath(const char *authority, const char *domain, struct slice *ret_label) {
    size_t host_len = name_len(authority), domain_len = name_len(domain);
    if (host_len <= domain_len) return false;
    size_t label_len = host_len - domain_len - 1;
    if (authority[label_len] != '.' || strncasecmp(authority + label_len + 1, domain, domain_len) != 0) return false;
    *ret_label = slice_of(authority, label_len);
    return true;
}

bool host_parse_label(struct slice label, struct route_name *ret_name) {
    scoped(drop_mem) char *port_text = mem_copy(label.ptr, label.len);
    char *id = strchr(port_text, '-');
    if (!id) return false;
    *id++ = '\0';
    uint64_t port;
    if (port_text[0] == '0' || !text_parse_u64(port_text, &port) || port > UINT16_MAX) return false;
    if (strspn(id, "abcdefghijklmnopqrstuvwxyz0123456789") != ID_CHARS || id[ID_CHARS]) return false;
    ret_name->port = (uint16_t)port;
    text_copy(ret_name->workspace_id, id);
    return true;
}
