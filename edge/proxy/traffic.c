#include "edge/proxy/traffic.h"

#include "common/base/log.h"

/* For each node. So many fit in one report. */
#define WORKSPACES_MAX 16384
#define LAST_REPORT_WAIT_MS 1000

typedef Bothy__Internal__V1__Traffic Traffic;

struct traffic {
    struct loop *loop;
    struct nodes *nodes;
    struct map accounts; /* By node. Only those with something to report. */
};

struct account {
    struct map tallies;  /* By workspace. */
    struct call *report; /* It has no deadline: giving up on a stalled node and asking again would count twice. */
    bool overflowed;
};

struct tally {
    uint64_t ingress_bytes, egress_bytes;
    Traffic reported; /* The part of them that is in the report. */
};

static void account_free(void *value) {
    struct account *account = value;
    call_close(account->report, NULL);
    map_clear(&account->tallies, free);
    free(account);
}

void traffic_add(struct traffic *traffic, const char *node, const char *workspace_id, uint64_t ingress_bytes,
                 uint64_t egress_bytes) {
    struct account *account = map_get(&traffic->accounts, node);
    if (!account) map_put(&traffic->accounts, node, account = mem_new(struct account));
    struct tally *tally = map_get(&account->tallies, workspace_id);
    if (!tally && account->tallies.count >= WORKSPACES_MAX) {
        if (!account->overflowed) log_warn("node %s takes no traffic reports, so some bytes go uncounted", node);
        account->overflowed = true;
        return;
    }
    if (!tally) map_put(&account->tallies, workspace_id, tally = mem_new(struct tally));
    tally->ingress_bytes += ingress_bytes;
    tally->egress_bytes += egress_bytes;
}

static void on_reported(void *ctx, const void *response, const struct err *err) {
    struct account *account = ctx;
    call_close(take_ptr(&account->report), NULL);
    if (!response) return;
    MAP_FOREACH(entry, &account->tallies) {
        struct tally *tally = entry->value;
        tally->ingress_bytes -= tally->reported.ingress_bytes;
        tally->egress_bytes -= tally->reported.egress_bytes;
        if (!tally->ingress_bytes && !tally->egress_bytes) free(map_remove(&account->tallies, entry->key));
    }
}

static void send_report(struct account *account, struct link_client *link) {
    Bothy__Internal__V1__ProxyServiceReportTrafficRequest request =
        BOTHY__INTERNAL__V1__PROXY_SERVICE_REPORT_TRAFFIC_REQUEST__INIT;
    scoped(drop_mem) Traffic **items = mem_alloc(account->tallies.count, sizeof *items);
    MAP_FOREACH(entry, &account->tallies) {
        struct tally *tally = entry->value;
        tally->reported = (Traffic)BOTHY__INTERNAL__V1__TRAFFIC__INIT;
        tally->reported.workspace_id = entry->key;
        tally->reported.ingress_bytes = tally->ingress_bytes;
        tally->reported.egress_bytes = tally->egress_bytes;
        items[request.n_traffic++] = &tally->reported;
    }
    request.traffic = items;
    account->report = link_client_call(link, METHOD_PROXY_REPORT, NULL);
    call_ask(account->report, &request, on_reported, account);
}

bool traffic_report(struct traffic *traffic) {
    MAP_FOREACH(entry, &traffic->accounts) {
        struct account *account = entry->value;
        if (account->report) continue;
        struct err unlisted;
        struct link_client *link = nodes_link(traffic->nodes, entry->key, &unlisted);
        if (account->tallies.count == 0)
            account_free(map_remove(&traffic->accounts, entry->key));
        else if (link)
            send_report(account, link);
    }
    return traffic->accounts.count > 0;
}

struct traffic *traffic_new(struct loop *loop, struct nodes *nodes) {
    struct traffic *traffic = mem_new(struct traffic);
    *traffic = (struct traffic){ .loop = loop, .nodes = nodes };
    return traffic;
}

static void set_flag(void *flag) { *(bool *)flag = true; }

static void await_reports(struct traffic *traffic, const bool *late) {
    MAP_FOREACH(entry, &traffic->accounts) {
        while (((struct account *)entry->value)->report && !*late) loop_turn(traffic->loop);
    }
}

void traffic_free(struct traffic *traffic) {
    bool late = false;
    struct timer *timer = timer_new(traffic->loop, set_flag, &late);
    timer_start(timer, LAST_REPORT_WAIT_MS);
    await_reports(traffic, &late);
    traffic_report(traffic);
    await_reports(traffic, &late);
    timer_free(timer);
    map_clear(&traffic->accounts, account_free);
    free(traffic);
}
