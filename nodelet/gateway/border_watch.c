#include "nodelet/gateway/border_watch.h"

#include "common/base/log.h"
#include "common/base/mem.h"
#include "proto/egress/own.h"
#include "proto/wire/message.h"

#include <errno.h>
#include <linux/rtnetlink.h>
#include <stdlib.h>
#include <sys/socket.h>

struct border_watch {
    struct borders *borders;
    struct rules closed;
    Bothy__Internal__V1__Cluster *cluster;
    int netlink_fd;
    struct watch *watch;
    loop_fn *changed;
    void *ctx;
};

static int read_own(struct border_watch *watch, struct err *err) {
    struct rules own = { 0 };
    if (rules_add_own_addresses(&own, err) < 0) return -1;
    for (size_t i = 0; i < watch->closed.count; i++) rules_add(&own, watch->closed.items[i]);
    rules_free(&watch->borders->own);
    watch->borders->own = own;
    return 0;
}

static void on_addresses_changed(void *ctx, unsigned events) {
    struct border_watch *watch = ctx;
    while (recv(watch->netlink_fd, NULL, 0, 0) >= 0) {
    }
    struct err err;
    read_own(watch, &err) < 0 ? log_error("%s", err.text) : watch->changed(watch->ctx);
}

void border_watch_set_cluster(struct border_watch *watch, const Bothy__Internal__V1__Cluster *given) {
    scoped(drop_message) Bothy__Internal__V1__Cluster *cluster = message_clone(given);
    struct rules rules;
    struct err err;
    if (rules_parse(cluster->addresses, cluster->n_addresses, RULE_RANGE, &rules, &err) < 0)
        return log_error("ignored the cluster's addresses: %s", err.text);
    rules_free(&watch->borders->cluster);
    message_free(watch->cluster);
    watch->borders->cluster = rules;
    watch->cluster = take_ptr(&cluster);
    watch->changed(watch->ctx);
}

static int read_setting(const char *key, const struct map *texts, struct rules *rules, struct err *err) {
    MAP_FOREACH(entry, texts) {
        struct rule rule;
        if (rule_parse(entry->key, RULE_RANGE, &rule, err) < 0) return err_wrap(err, "in `%s`", key);
        rules_add(rules, rule);
    }
    return 0;
}

static int begin(struct border_watch *watch, struct loop *loop, struct err *err) {
    struct sockaddr_nl changes = { .nl_family = AF_NETLINK, .nl_groups = RTMGRP_IPV4_IFADDR | RTMGRP_IPV6_IFADDR };
    if ((watch->netlink_fd = socket(AF_NETLINK, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, NETLINK_ROUTE)) < 0 ||
        bind(watch->netlink_fd, (struct sockaddr *)&changes, sizeof changes) < 0 ||
        setsockopt(watch->netlink_fd, SOL_NETLINK, NETLINK_NO_ENOBUFS, &(int){ 1 }, sizeof(int)) < 0)
        return err_set(err, ERR_INTERNAL, errno, "cannot watch this machine's addresses");
    if (!(watch->watch = watch_new(loop, watch->netlink_fd, on_addresses_changed, watch, err))) return -1;
    watch_set(watch->watch, WATCH_READ);
    return read_own(watch, err);
}

struct border_watch *border_watch_new(struct loop *loop, struct borders *borders, const struct map *open,
                                      const struct map *closed, loop_fn *changed, void *ctx, struct err *err) {
    struct border_watch *watch = mem_new(struct border_watch);
    *watch = (struct border_watch){ .borders = borders, .netlink_fd = -1, .changed = changed, .ctx = ctx };
    if (read_setting("open", open, &borders->open, err) == 0 &&
        read_setting("closed", closed, &watch->closed, err) == 0 && begin(watch, loop, err) == 0)
        return watch;
    border_watch_free(watch);
    return NULL;
}

void border_watch_free(struct border_watch *watch) {
    if (!watch) return;
    rules_free(&watch->borders->own);
    rules_free(&watch->borders->cluster);
    rules_free(&watch->borders->open);
    rules_free(&watch->closed);
    message_free(watch->cluster);
    watch_free(watch->watch);
    drop_fd(&watch->netlink_fd);
    free(watch);
}
