/* IP addresses and ranges, and which of them no tenant may reach. Pure. */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>
#include <stdint.h>

/* One of IPv4 is held in its mapped form, ::ffff:a.b.c.d, so there is one way to compare. */
struct address {
    uint8_t bytes[16];
};

struct range {
    struct address first;
    uint8_t bits; /* Of the 128. */
};

struct address_text {
    char text[INET6_ADDRSTRLEN];
};

union socket_address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

struct address address_from_v4(uint32_t host_order);
bool address_is_v4(struct address address);
bool address_is_loopback(struct address address);
uint32_t address_v4(struct address address); /* Its last 32 bits, in host order. */
bool address_parse(const char *text, struct address *ret_address);
struct address_text address_format(struct address address);

/* False for a family other than the two of IP. `ret_port` may be NULL. */
bool address_from_socket(const struct sockaddr *socket, struct address *ret_address, uint16_t *ret_port);
socklen_t address_to_socket(struct address address, uint16_t port, union socket_address *ret_socket);

/* "192.0.2.0/24", "2001:db8::/32", or one address. */
bool range_parse(const char *text, struct range *ret_range);
/* A range of IPv4 also holds the addresses by which NAT64 leads to it. */
bool range_holds(struct range range, struct address address);

/* The length in bits of the narrowest range that closes it: loopback, private, link-local, multicast, reserved, or a
 * tunnel's way to any of those. -1 if it is public. */
int address_closed_by(struct address address);
