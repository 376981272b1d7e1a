#include "scheduler/api/proof.h"

#include "common/crypto.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <resolv.h>
#include <stdio.h>

#define WAIT_S 2
#define TRIES 2
#define DNS_PORT 53
#define VALUE_DIGITS 32

struct lookup {
    struct scheduler *scheduler;
    struct call *call;
    const void *request;
    proof_fn *done;
    struct route_label domain;
    char *key;         /* In scheduler->lookups. */
    struct map values; /* What the records say. */
    bool answered;
};

struct proof_value proof_value(const struct scheduler *scheduler, const char *tenant) {
    scoped(drop_mem) char *subject = mem_printf("%s/%s", scheduler->keys.public_hex, tenant);
    struct proof_value value;
    (void)snprintf(value.text, sizeof value.text, "bothy-proof=%.*s", VALUE_DIGITS,
                   crypto_sha256_hex(slice_str(subject)).text);
    return value;
}

static bool parse_resolver(const char *setting, struct sockaddr_in *ret_address) {
    scoped(drop_mem) char *host = mem_copy(setting, strcspn(setting, ":"));
    uint64_t port = DNS_PORT;
    if (setting[strlen(host)] && (!text_parse_u64(setting + strlen(host) + 1, &port) || port > UINT16_MAX))
        return false;
    *ret_address = (struct sockaddr_in){ AF_INET, htons((uint16_t)port) };
    return inet_pton(AF_INET, host, &ret_address->sin_addr) == 1;
}

int proof_check_resolver(const char *setting, struct err *err) {
    if (!setting[0] || parse_resolver(setting, &(struct sockaddr_in){ 0 })) return 0;
    return err_set(err, ERR_INVALID_ARGUMENT, 0, "`dns_resolver` is not an IPv4 address with an optional :PORT");
}

/* A record is a row of strings, each after its length, which read as one. */
static void keep_value(struct lookup *lookup, struct slice record) {
    scoped(buf_free) struct buf value = { 0 };
    for (struct slice len, part; slice_take(&record, 1, &len) && slice_take(&record, len.ptr[0], &part);)
        buf_append(&value, part);
    map_put(&lookup->values, buf_cstr(&value), lookup);
}

static void ask(void *ctx) {
    struct lookup *lookup = ctx;
    struct __res_state resolver = { 0 };
    if (res_ninit(&resolver) < 0) return;
    struct sockaddr_in chosen;
    if (parse_resolver(lookup->scheduler->settings->dns_resolver, &chosen)) {
        resolver.nsaddr_list[0] = chosen;
        resolver.nscount = 1;
    }
    resolver.retrans = WAIT_S;
    resolver.retry = TRIES;
    scoped(drop_mem) char *name = mem_printf(PROOF_PREFIX "%s", lookup->domain.text);
    scoped(drop_mem) uint8_t *answer = mem_alloc(1, NS_MAXMSG);
    int len = res_nquery(&resolver, name, ns_c_in, ns_t_txt, answer, NS_MAXMSG);
    ns_msg message;
    bool found = len > 0 && len <= NS_MAXMSG && ns_initparse(answer, len, &message) == 0;
    lookup->answered = found || resolver.res_h_errno == HOST_NOT_FOUND || resolver.res_h_errno == NO_DATA;
    ns_rr record;
    for (int i = 0; found && ns_parserr(&message, ns_s_an, i, &record) == 0; i++)
        if (ns_rr_type(record) == ns_t_txt) keep_value(lookup, slice_of(ns_rr_rdata(record), ns_rr_rdlen(record)));
    res_nclose(&resolver);
}

static bool shows(const struct lookup *lookup, const char *tenant) {
    return map_get(&lookup->values, proof_value(lookup->scheduler, tenant).text);
}

static void on_asked(void *ctx) {
    scoped(drop_mem) struct lookup *lookup = ctx;
    scoped(drop_mem) char *key = lookup->key;
    struct scheduler *scheduler = lookup->scheduler;
    const StoredName *held = state_get(&scheduler->state, KIND_NAME, lookup->domain.text);
    struct proofs proofs = { shows(lookup, call_header(lookup->call)->tenant), held && shows(lookup, held->tenant) };
    struct err err;
    err_set(&err, ERR_DOMAIN_NOT_PROVED, 0,
            "DNS gave no answer for " PROOF_PREFIX
            "%s; check the domain's name servers, and that they have a TXT record "
            "there with %s",
            lookup->domain.text, proof_value(scheduler, call_header(lookup->call)->tenant).text);
    map_remove(&scheduler->lookups, key);
    map_clear(&lookup->values, NULL);
    lookup->done(scheduler, lookup->call, lookup->request, proofs, lookup->answered ? NULL : &err);
}

void proof_look_up(struct scheduler *scheduler, struct call *call, const void *request, const char *domain,
                   proof_fn *done) {
    struct key prefix = state_key(call_header(call)->tenant, "");
    size_t own = 0;
    MAP_FOREACH_PREFIX(entry, &scheduler->lookups, prefix.text) own++;
    if (own >= PROOF_LOOKUPS_PER_TENANT_MAX || scheduler->lookups.count >= PROOF_LOOKUPS_MAX) {
        struct err busy = { ERR_RESOURCE_EXHAUSTED, "too many domains are being looked up; try again", 1000 };
        return done(scheduler, call, request, (struct proofs){ 0 }, &busy);
    }
    struct lookup *lookup = mem_new(struct lookup);
    *lookup = (struct lookup){ scheduler, call, request, done, .key = mem_printf("%s%p", prefix.text, (void *)lookup) };
    text_copy(lookup->domain.text, domain);
    map_put(&scheduler->lookups, lookup->key, lookup);
    loop_work(scheduler->loop, ask, on_asked, lookup);
}

void proofs_await(struct scheduler *scheduler) {
    while (scheduler->lookups.count) loop_turn(scheduler->loop);
}
