#include "nodelet/gateway/resolver.h"

#include "common/base/map.h"
#include "common/base/mem.h"

#include <stdlib.h>
#include <sys/param.h>
#include <sys/queue.h>
#define CARES_NO_DEPRECATED
#include <sys/select.h>

#include <ares.h>

#define TIMEOUT_MS 2000
#define TRIES 2
#define TICK_MS 100
#define NAMES_MAX 4096

struct resolver {
    struct loop *loop;
    ares_channel ares;
    struct map names, sockets;
    struct timer *tick;
    size_t pending_count;
};

struct name {
    struct resolver *resolver;
    bool pending;
    uint64_t expiry_ms;
    struct addresses found;
    LIST_HEAD(, lookup) lookups;
};

struct socket {
    struct resolver *resolver;
    int fd;
    struct watch *watch;
};

static void on_ready(void *ctx, unsigned events) {
    const struct socket *socket = ctx;
    ares_process_fd(socket->resolver->ares, events & WATCH_READ ? socket->fd : ARES_SOCKET_BAD,
                    events & WATCH_WRITE ? socket->fd : ARES_SOCKET_BAD);
}

static void on_tick(void *ctx) {
    struct resolver *resolver = ctx;
    ares_process_fd(resolver->ares, ARES_SOCKET_BAD, ARES_SOCKET_BAD);
    if (resolver->pending_count == 0) timer_stop(resolver->tick);
}

static void on_socket(void *ctx, int fd, int reads, int writes) {
    struct resolver *resolver = ctx;
    scoped(drop_mem) char *key = mem_printf("%d", fd);
    struct socket *socket = map_get(&resolver->sockets, key);
    if (!socket) {
        struct err unwatched; /* Then the lookup times out. */
        map_put(&resolver->sockets, key, socket = mem_new(struct socket));
        *socket = (struct socket){ resolver, fd, watch_new(resolver->loop, fd, on_ready, socket, &unwatched) };
    }
    if (socket->watch) watch_set(socket->watch, (reads ? WATCH_READ : 0) | (writes ? WATCH_WRITE : 0));
    if (reads || writes) return;
    watch_free(socket->watch);
    free(map_remove(&resolver->sockets, key));
}

/* Leaves room for IPv6, which may be all that the node has. */
static void take_family(const struct ares_addrinfo *info, int family, size_t count_max, struct addresses *found,
                        int *keep_s) {
    for (const struct ares_addrinfo_node *node = info->nodes; node && found->count < count_max; node = node->ai_next) {
        if (node->ai_family != family || !address_from_socket(node->ai_addr, &found->items[found->count], NULL))
            continue;
        found->count++;
        *keep_s = MIN(*keep_s, MAX(node->ai_ttl, 0));
    }
}

static void on_answer(void *ctx, int status, int timeouts, struct ares_addrinfo *info) {
    struct name *name = ctx;
    bool is_unknown = status == ARES_SUCCESS || status == ARES_ENOTFOUND || status == ARES_ENODATA;
    name->found = (struct addresses){ .problem = is_unknown ? "DNS has no such name" : "the node's DNS server failed" };
    int keep_s = RESOLVER_KEEP_S_MAX;
    if (info) {
        take_family(info, AF_INET, RESOLVER_ADDRESSES_MAX - 2, &name->found, &keep_s);
        take_family(info, AF_INET6, RESOLVER_ADDRESSES_MAX, &name->found, &keep_s);
        for (const struct ares_addrinfo_cname *alias = info->cnames; alias; alias = alias->next)
            keep_s = MIN(keep_s, MAX(alias->ttl, 0));
        ares_freeaddrinfo(info);
    }
    name->expiry_ms = name->found.count ? loop_now_ms(name->resolver->loop) + (uint64_t)keep_s * 1000 : 0;
    name->pending = false;
    name->resolver->pending_count--;
    struct lookup *lookup;
    LIST_FOREACH(lookup, &name->lookups, link) {
        lookup->found = name->found;
        lookup->waiting = false;
        lookup->done = true;
        task_schedule(&lookup->task);
    }
    LIST_INIT(&name->lookups);
}

static struct name *name_of(struct resolver *resolver, const char *text) {
    struct name *name = map_get(&resolver->names, text);
    if (name) return name;
    if (resolver->names.count - resolver->pending_count >= NAMES_MAX)
        MAP_FOREACH(entry, &resolver->names)
            if (!((struct name *)entry->value)->pending) free(map_remove(&resolver->names, entry->key));
    map_put(&resolver->names, text, name = mem_new(struct name));
    name->resolver = resolver;
    return name;
}

bool resolver_find(struct resolver *resolver, const char *text, struct lookup *lookup) {
    if (lookup->waiting || lookup->done) return lookup->done;
    struct name *name = name_of(resolver, text);
    if (!name->pending && name->expiry_ms <= loop_now_ms(resolver->loop)) {
        name->pending = true;
        if (resolver->pending_count++ == 0) timer_repeat(resolver->tick, TICK_MS);
        struct ares_addrinfo_hints hints = { .ai_flags = ARES_AI_NOSORT, .ai_family = AF_UNSPEC };
        ares_getaddrinfo(resolver->ares, text, NULL, &hints, on_answer, name);
    }
    lookup->waiting = name->pending;
    lookup->done = !name->pending;
    lookup->found = name->found;
    if (lookup->waiting) LIST_INSERT_HEAD(&name->lookups, lookup, link);
    return lookup->done;
}

void lookup_cancel(struct lookup *lookup) {
    if (lookup->waiting) LIST_REMOVE(lookup, link);
    lookup->waiting = false;
    task_cancel(&lookup->task);
}

struct resolver *resolver_new(struct loop *loop, const char *servers, struct err *err) {
    struct resolver *resolver = mem_new(struct resolver);
    *resolver = (struct resolver){ .loop = loop, .tick = timer_new(loop, on_tick, resolver) };
    /* With no search domains, so that no name is asked for but the one that was allowed. */
    struct ares_options options = { .flags = ARES_FLAG_NOSEARCH | ARES_FLAG_NOALIASES | ARES_FLAG_EDNS,
                                    .timeout = TIMEOUT_MS,
                                    .tries = TRIES,
                                    .sock_state_cb = on_socket,
                                    .sock_state_cb_data = resolver };
    int given = ARES_OPT_FLAGS | ARES_OPT_TIMEOUTMS | ARES_OPT_TRIES | ARES_OPT_DOMAINS | ARES_OPT_SOCK_STATE_CB;
    int status = ares_library_init(ARES_LIB_INIT_ALL) ?: ares_init_options(&resolver->ares, &options, given);
    if (status != ARES_SUCCESS)
        err_set(err, ERR_INTERNAL, 0, "cannot set up DNS: %s", ares_strerror(status));
    else if (servers[0] && ares_set_servers_ports_csv(resolver->ares, servers) != ARES_SUCCESS)
        err_set(err, ERR_INVALID_ARGUMENT, 0, "`dns_servers` cannot be \"%s\"; write IP[:PORT], with commas between",
                servers);
    else
        return resolver;
    resolver_free(resolver);
    return NULL;
}

void resolver_free(struct resolver *resolver) {
    if (!resolver) return;
    if (resolver->ares) ares_destroy(resolver->ares);
    ares_library_cleanup();
    map_clear(&resolver->names, free);
    timer_free(resolver->tick);
    free(resolver);
}
