#include "nodelet/container/spawner/network.h"

#include <arpa/inet.h>
#include <errno.h>
#include <libmnl/libmnl.h>
#include <libnftnl/chain.h>
#include <libnftnl/expr.h>
#include <libnftnl/rule.h>
#include <libnftnl/table.h>
#include <limits.h>
#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/rtnetlink.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <poll.h>
#include <unistd.h>

#include "common/base/mem.h"
#include "nodelet/container/container.h"

#define NAME "bothy"
#define LOOPBACK_INDEX 1
#define PRIORITY_MANGLE (-150)
#define MESSAGE_ROOM (4 * KIB)

/* Told AI_ADDRCONFIG, glibc looks up no name for a family that has only 127.0.0.1 or ::1. */
static void add_address(struct buf *out, uint8_t family, const char *text) {
    uint8_t address[sizeof(struct in6_addr)];
    const size_t len = family == AF_INET ? sizeof(struct in_addr) : sizeof address;
    (void)inet_pton(family, text, address);
    struct nlmsghdr *message = mnl_nlmsg_put_header(buf_reserve(out, MESSAGE_ROOM));
    message->nlmsg_type = RTM_NEWADDR;
    message->nlmsg_flags = NLM_F_REQUEST | NLM_F_CREATE;
    *(struct ifaddrmsg *)mnl_nlmsg_put_extra_header(message, sizeof(struct ifaddrmsg)) =
        (struct ifaddrmsg){ .ifa_family = family,
                            .ifa_prefixlen = (uint8_t)(len * CHAR_BIT),
                            .ifa_scope = RT_SCOPE_HOST,
                            .ifa_index = LOOPBACK_INDEX };
    mnl_attr_put(message, IFA_LOCAL, len, address);
    mnl_attr_put_u32(message, IFA_FLAGS, IFA_F_NODAD | IFA_F_NOPREFIXROUTE);
    out->len += message->nlmsg_len;
}

static void add_route(struct buf *out, uint8_t family, struct slice source) {
    struct nlmsghdr *message = mnl_nlmsg_put_header(buf_reserve(out, MESSAGE_ROOM));
    message->nlmsg_type = RTM_NEWROUTE;
    message->nlmsg_flags = NLM_F_REQUEST | NLM_F_CREATE;
    *(struct rtmsg *)mnl_nlmsg_put_extra_header(message, sizeof(struct rtmsg)) =
        (struct rtmsg){ .rtm_family = family,
                        .rtm_table = RT_TABLE_LOCAL,
                        .rtm_protocol = RTPROT_STATIC,
                        .rtm_scope = RT_SCOPE_HOST,
                        .rtm_type = RTN_LOCAL };
    mnl_attr_put_u32(message, RTA_OIF, LOOPBACK_INDEX);
    /* Otherwise the source would be the destination, and the answers would be handed to the gateway too. */
    mnl_attr_put(message, RTA_PREFSRC, source.len, source.ptr);
    out->len += message->nlmsg_len;
}

static struct nlmsghdr *begin(struct buf *out, uint16_t type) {
    return nftnl_nlmsg_build_hdr((char *)buf_reserve(out, MESSAGE_ROOM), type, NFPROTO_INET,
                                 NLM_F_CREATE | NLM_F_APPEND, 0);
}

static void add_table_and_chain(struct buf *out) {
    struct nftnl_table *table = nftnl_table_alloc();
    nftnl_table_set_str(table, NFTNL_TABLE_NAME, NAME);
    struct nlmsghdr *message = begin(out, NFT_MSG_NEWTABLE);
    nftnl_table_nlmsg_build_payload(message, table);
    out->len += message->nlmsg_len;
    nftnl_table_free(table);

    struct nftnl_chain *chain = nftnl_chain_alloc();
    nftnl_chain_set_str(chain, NFTNL_CHAIN_TABLE, NAME);
    nftnl_chain_set_str(chain, NFTNL_CHAIN_NAME, NAME);
    nftnl_chain_set_u32(chain, NFTNL_CHAIN_HOOKNUM, NF_INET_PRE_ROUTING);
    nftnl_chain_set_s32(chain, NFTNL_CHAIN_PRIO, PRIORITY_MANGLE);
    message = begin(out, NFT_MSG_NEWCHAIN);
    nftnl_chain_nlmsg_build_payload(message, chain);
    out->len += message->nlmsg_len;
    nftnl_chain_free(chain);
}

static struct nftnl_expr *step(struct nftnl_rule *rule, const char *kind) {
    struct nftnl_expr *expression = nftnl_expr_alloc(kind);
    nftnl_rule_add_expr(rule, expression);
    return expression;
}

static void compare(struct nftnl_rule *rule, enum nft_cmp_ops operator, struct slice value) {
    struct nftnl_expr *comparison = step(rule, "cmp");
    nftnl_expr_set_u32(comparison, NFTNL_EXPR_CMP_SREG, NFT_REG_1);
    nftnl_expr_set_u32(comparison, NFTNL_EXPR_CMP_OP, operator);
    nftnl_expr_set(comparison, NFTNL_EXPR_CMP_DATA, value.ptr, (uint32_t)value.len);
}

static struct nftnl_rule *rule_where(enum nft_meta_keys key, enum nft_cmp_ops operator, uint8_t value) {
    struct nftnl_rule *rule = nftnl_rule_alloc();
    nftnl_rule_set_str(rule, NFTNL_RULE_TABLE, NAME);
    nftnl_rule_set_str(rule, NFTNL_RULE_CHAIN, NAME);
    struct nftnl_expr *load = step(rule, "meta");
    nftnl_expr_set_u32(load, NFTNL_EXPR_META_KEY, key);
    nftnl_expr_set_u32(load, NFTNL_EXPR_META_DREG, NFT_REG_1);
    compare(rule, operator, slice_of(&value, 1));
    return rule;
}

/* Frees the rule. */
static void add_rule(struct buf *out, struct nftnl_rule *rule, uint32_t verdict) {
    struct nftnl_expr *end = step(rule, "immediate");
    nftnl_expr_set_u32(end, NFTNL_EXPR_IMM_DREG, NFT_REG_VERDICT);
    nftnl_expr_set_u32(end, NFTNL_EXPR_IMM_VERDICT, verdict);
    struct nlmsghdr *message = begin(out, NFT_MSG_NEWRULE);
    nftnl_rule_nlmsg_build_payload(message, rule);
    out->len += message->nlmsg_len;
    nftnl_rule_free(rule);
}

static void pass_loopback(struct buf *out, uint8_t family, uint32_t offset, struct slice start) {
    struct nftnl_rule *rule = rule_where(NFT_META_NFPROTO, NFT_CMP_EQ, family);
    struct nftnl_expr *load = step(rule, "payload");
    nftnl_expr_set_u32(load, NFTNL_EXPR_PAYLOAD_BASE, NFT_PAYLOAD_NETWORK_HEADER);
    nftnl_expr_set_u32(load, NFTNL_EXPR_PAYLOAD_OFFSET, offset);
    nftnl_expr_set_u32(load, NFTNL_EXPR_PAYLOAD_LEN, (uint32_t)start.len);
    nftnl_expr_set_u32(load, NFTNL_EXPR_PAYLOAD_DREG, NFT_REG_1);
    compare(rule, NFT_CMP_EQ, start);
    add_rule(out, rule, NF_ACCEPT);
}

static void divert_tcp(struct buf *out) {
    struct nftnl_rule *rule = rule_where(NFT_META_L4PROTO, NFT_CMP_EQ, IPPROTO_TCP);
    struct nftnl_expr *port = step(rule, "immediate"), *divert = step(rule, "tproxy");
    nftnl_expr_set_u32(port, NFTNL_EXPR_IMM_DREG, NFT_REG_1);
    nftnl_expr_set(port, NFTNL_EXPR_IMM_DATA, &(uint16_t){ htons(CONTAINER_GATEWAY_PORT) }, sizeof(uint16_t));
    nftnl_expr_set_u32(divert, NFTNL_EXPR_TPROXY_FAMILY, NFPROTO_UNSPEC);
    nftnl_expr_set_u32(divert, NFTNL_EXPR_TPROXY_REG_PORT, NFT_REG_1);
    add_rule(out, rule, NF_ACCEPT);
}

/* Whatever is not diverted meets a closed port, and so fails at once. A ping would be answered, and mislead. */
static void drop_pings(struct buf *out) {
    add_rule(out, rule_where(NFT_META_L4PROTO, NFT_CMP_EQ, IPPROTO_ICMP), NF_DROP);
    add_rule(out, rule_where(NFT_META_L4PROTO, NFT_CMP_EQ, IPPROTO_ICMPV6), NF_DROP);
}

void network_plan_make(struct network_plan *ret_plan) {
    struct network_plan plan = { 0 };
    const uint32_t v4 = htonl(INADDR_LOOPBACK);
    const struct slice v6 = slice_of(&in6addr_loopback, sizeof in6addr_loopback);
    add_route(&plan.routes, AF_INET, slice_of(&v4, sizeof v4));
    add_address(&plan.routes, AF_INET, "127.0.1.1");
    add_route(&plan.routes, AF_INET6, v6);
    add_address(&plan.routes, AF_INET6, "fe80::1");

    struct buf *out = &plan.rules;
    size_t len = nftnl_batch_begin((char *)buf_reserve(out, MESSAGE_ROOM), 0)->nlmsg_len;
    out->len += len;
    add_table_and_chain(out);
    pass_loopback(out, NFPROTO_IPV4, offsetof(struct iphdr, daddr), slice_of(&v4, 1));
    pass_loopback(out, NFPROTO_IPV6, offsetof(struct ip6_hdr, ip6_dst), v6);
    divert_tcp(out);
    drop_pings(out);
    len = nftnl_batch_end((char *)buf_reserve(out, MESSAGE_ROOM), 0)->nlmsg_len;
    out->len += len;
    *ret_plan = plan;
}

/* The kernel has acted by the time that `send` returns, and answers only what failed. */
__attribute__((no_sanitize("address"))) static int tell_kernel(int protocol, const struct buf *messages) {
    struct {
        struct nlmsghdr head;
        struct nlmsgerr error;
        struct rtmsg route; /* It repeats the request. One for an address begins with its family too. */
    } answer;
    int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, protocol);
    if (fd < 0 || send(fd, messages->ptr, messages->len, 0) < 0) return errno;
    /* Not by a recv that fails: the caller shares errno with a process that is acting on its own. */
    if (poll(&(struct pollfd){ fd, POLLIN }, 1, 0) == 0) return 0;
    if (recv(fd, &answer, sizeof answer, MSG_DONTWAIT) < 0) return errno;
    bool lacks_ipv6 = protocol == NETLINK_ROUTE && answer.route.rtm_family == AF_INET6;
    return lacks_ipv6 ? 0 : -answer.error.error;
}

__attribute__((no_sanitize("address"))) int network_apply(const struct network_plan *plan) {
    return tell_kernel(NETLINK_NETFILTER, &plan->rules) ?: tell_kernel(NETLINK_ROUTE, &plan->routes);
}
