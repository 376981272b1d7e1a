#include "proto/egress/address.h"

#include <arpa/inet.h>
#include <string.h>

#include "common/base/mem.h"
#include "common/base/text.h"

#define V4_BITS 96 /* Before an IPv4 address in its mapped form. */
#define V4(a, b, c, d, bits) { { { [10] = 0xff, 0xff, a, b, c, d } }, V4_BITS + (bits) }

static const struct range mapped = V4(0, 0, 0, 0, 0), nat64 = { { { 0, 0x64, 0xff, 0x9b } }, V4_BITS },
                          global_v6 = { { { 0x20 } }, 3 };

/* IANA's registries of special-purpose addresses. Those for documentation lead nowhere, and are left open. */
static const struct range closed[] = {
    V4(0, 0, 0, 0, 8),
    V4(10, 0, 0, 0, 8),
    V4(100, 64, 0, 0, 10),
    V4(100, 100, 100, 200, 32), /* Alibaba Cloud's metadata */
    V4(127, 0, 0, 0, 8),
    V4(168, 63, 129, 16, 32), /* Azure's platform services, which have a public address */
    V4(169, 254, 0, 0, 16),
    V4(169, 254, 169, 254, 32), /* Most clouds' metadata */
    V4(172, 16, 0, 0, 12),
    V4(192, 0, 0, 0, 24),
    V4(192, 88, 99, 0, 24),
    V4(192, 168, 0, 0, 16),
    V4(198, 18, 0, 0, 15),
    V4(224, 0, 0, 0, 3),
    { { { 0 } }, 127 },                                         /* :: and ::1 */
    { { { 0x20, 0x01 } }, 23 },                                 /* Teredo, among others */
    { { { 0x20, 0x02 } }, 16 },                                 /* 6to4 */
    { { { 0xfc } }, 7 },                                        /* Private */
    { { { 0xfe, 0x80 } }, 10 },                                 /* Link-local */
    { { { 0xfd, 0x00, 0x0e, 0xc2, [14] = 0x02, 0x54 } }, 128 }, /* AWS's metadata */
};

static bool starts_with(struct range range, struct address address) {
    size_t whole = range.bits / 8, rest = range.bits % 8;
    return memcmp(range.first.bytes, address.bytes, whole) == 0 &&
           (!rest || (range.first.bytes[whole] ^ address.bytes[whole]) >> (8 - rest) == 0);
}

struct address address_from_v4(uint32_t host_order) {
    struct address address = mapped.first;
    memcpy(address.bytes + 12, &(uint32_t){ htonl(host_order) }, 4);
    return address;
}

bool address_is_v4(struct address address) { return starts_with(mapped, address); }

bool address_is_loopback(struct address address) {
    return starts_with((struct range)V4(127, 0, 0, 0, 8), address) ||
           starts_with((struct range){ { { [15] = 1 } }, 128 }, address);
}

uint32_t address_v4(struct address address) {
    uint32_t last;
    memcpy(&last, address.bytes + 12, sizeof last);
    return ntohl(last);
}

bool address_parse(const char *text, struct address *ret_address) {
    *ret_address = mapped.first;
    return inet_pton(AF_INET, text, ret_address->bytes + 12) == 1 || inet_pton(AF_INET6, text, ret_address->bytes) == 1;
}

struct address_text address_format(struct address address) {
    struct address_text out = { "" };
    bool v4 = address_is_v4(address);
    (void)inet_ntop(v4 ? AF_INET : AF_INET6, address.bytes + (v4 ? 12 : 0), out.text, sizeof out.text);
    return out;
}

bool address_from_socket(const struct sockaddr *socket, struct address *ret_address, uint16_t *ret_port) {
    const struct sockaddr_in *v4 = (const void *)socket;
    const struct sockaddr_in6 *v6 = (const void *)socket;
    if (socket->sa_family == AF_INET)
        *ret_address = address_from_v4(ntohl(v4->sin_addr.s_addr));
    else if (socket->sa_family == AF_INET6)
        memcpy(ret_address->bytes, &v6->sin6_addr, sizeof v6->sin6_addr);
    else
        return false;
    if (ret_port) *ret_port = ntohs(v4->sin_port); /* Both have it in the same place. */
    return true;
}

socklen_t address_to_socket(struct address address, uint16_t port, union socket_address *ret_socket) {
    if (address_is_v4(address)) {
        ret_socket->v4 = (struct sockaddr_in){ AF_INET, htons(port), { htonl(address_v4(address)) }, { 0 } };
        return sizeof ret_socket->v4;
    }
    ret_socket->v6 = (struct sockaddr_in6){ .sin6_family = AF_INET6, .sin6_port = htons(port) };
    memcpy(&ret_socket->v6.sin6_addr, address.bytes, 16);
    return sizeof ret_socket->v6;
}

bool range_parse(const char *text, struct range *ret_range) {
    const char *slash = strchrnul(text, '/');
    scoped(drop_mem) char *first = mem_copy(text, (size_t)(slash - text));
    uint64_t skipped = strchr(first, ':') ? 0 : V4_BITS, bits = 128 - skipped;
    if (!address_parse(first, &ret_range->first) || (*slash && !text_parse_u64(slash + 1, &bits)) ||
        bits > 128 - skipped)
        return false;
    ret_range->bits = (uint8_t)(skipped + bits);
    return true;
}

static struct address without_nat64(struct address address) {
    return starts_with(nat64, address) ? address_from_v4(address_v4(address)) : address;
}

bool range_holds(struct range range, struct address address) {
    return starts_with(range, address) || starts_with(range, without_nat64(address));
}

int address_closed_by(struct address address) {
    address = without_nat64(address);
    int bits = address_is_v4(address) || starts_with(global_v6, address) ? -1 : global_v6.bits;
    for (size_t i = 0; i < COUNT_OF(closed); i++)
        if (closed[i].bits > bits && starts_with(closed[i], address)) bits = closed[i].bits;
    return bits;
}
