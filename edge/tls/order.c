#include "edge/tls/order.h"

#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/base/mem.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>

#define NAP_MS 20
#define POLL_MS_MIN 100
#define POLL_MS_MAX 5000
/* A record that is left behind does no harm, so its removal holds up a stop only this long. */
#define HOOK_GRACE_MS 2000

typedef struct authority_answer Answer;

/* False if the edge is stopping. */
static bool nap(const struct order *order, uint64_t ms) {
    for (uint64_t slept_ms = 0; slept_ms < ms && !*order->authority->stopping; slept_ms += NAP_MS)
        usleep(NAP_MS * 1000);
    return !*order->authority->stopping;
}

/* ---- The hook ---- */

static int spawn(char *const *argv, pid_t *ret_pid) {
    posix_spawnattr_t attributes;
    posix_spawn_file_actions_t actions;
    sigset_t all;
    (void)sigfillset(&all);
    (void)posix_spawnattr_init(&attributes);
    (void)posix_spawnattr_setsigdefault(&attributes, &all);
    (void)posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETPGROUP);
    (void)posix_spawn_file_actions_init(&actions);
    (void)posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    (void)posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
    int cause = posix_spawn(ret_pid, argv[0], &actions, &attributes, argv, environ);
    (void)posix_spawn_file_actions_destroy(&actions);
    (void)posix_spawnattr_destroy(&attributes);
    return cause;
}

static int run_hook(const struct order *order, const char *verb, const char *value, struct err *err) {
    scoped(drop_mem) char *record = mem_printf("_acme-challenge.%s", text_after(order->name, "*.") ?: order->name);
    pid_t pid;
    int status = 0,
        cause = spawn((char *[]){ (char *)order->dns_hook, (char *)verb, record, (char *)value, NULL }, &pid);
    if (cause) return err_set(err, ERR_FAILED_PRECONDITION, cause, "cannot run %s", order->dns_hook);
    for (uint64_t start_ms = clock_monotonic_ms(); waitpid(pid, &status, WNOHANG) == 0; usleep(NAP_MS * 1000))
        if (clock_monotonic_ms() - start_ms > (*order->authority->stopping ? HOOK_GRACE_MS : ORDER_HOOK_S_MAX * 1000))
            (void)kill(-pid, SIGKILL);
    if (WIFEXITED(status) && WEXITSTATUS(status) == 0) return 0;
    if (WIFEXITED(status))
        return err_set(err, ERR_FAILED_PRECONDITION, 0, "`%s %s %s` exited with %d", order->dns_hook, verb, record,
                       WEXITSTATUS(status));
    return err_set(err, ERR_DEADLINE_EXCEEDED, 0, "`%s %s %s` was killed, or took over %d seconds", order->dns_hook,
                   verb, record, ORDER_HOOK_S_MAX);
}

/* ---- Challenges ---- */

static int show_answer(const struct order *order, const char *token, struct err *err) {
    if (order->dns_hook[0]) {
        scoped(drop_mem) char *value = papers_dns_answer(order->authority->key, token);
        return run_hook(order, "add", value, err);
    }
    scoped(identity_free) struct identity answer = papers_tls_answer(order->authority->key, token, order->name);
    certificates_set_challenge(order->certificates, order->name, &answer);
    return 0;
}

static void withdraw_answer(const struct order *order, const char *token) {
    if (!order->dns_hook[0]) return certificates_set_challenge(order->certificates, order->name, NULL);
    scoped(drop_mem) char *value = papers_dns_answer(order->authority->key, token);
    struct err err;
    if (run_hook(order, "remove", value, &err) < 0) log_warn("%s", err.text);
}

static bool has_status(const Answer *answer, const char *status) {
    return text_equal(authority_text(answer->json, "status"), status);
}

/* Of an order, or of one of an authorization's challenges. */
static const char *complaint_in(const json_t *object) {
    const json_t *error = json_object_get(object, "error"), *challenges = json_object_get(object, "challenges");
    for (size_t i = 0; !error && i < json_array_size(challenges); i++)
        error = json_object_get(json_array_get(challenges, i), "error");
    return error ? authority_text(error, "detail") : "it gives no reason";
}

static int await_status(const struct order *order, const char *url, const char *wanted, Answer *answer,
                        struct err *err) {
    uint64_t deadline_ms = clock_monotonic_ms() + ORDER_POLL_S_MAX * (uint64_t)1000;
    for (uint64_t pause_ms = POLL_MS_MIN;; pause_ms = pause_ms * 2 < POLL_MS_MAX ? pause_ms * 2 : POLL_MS_MAX) {
        if (authority_ask(order->authority, url, NULL, answer, err) < 0) return -1;
        if (has_status(answer, wanted)) return 0;
        if (!has_status(answer, "pending") && !has_status(answer, "processing"))
            return err_set(err, ERR_FAILED_PRECONDITION, 0, "the authority refused: %s", complaint_in(answer->json));
        if (clock_monotonic_ms() > deadline_ms || !nap(order, pause_ms))
            return err_set(err, ERR_DEADLINE_EXCEEDED, 0, "the authority did not decide in time");
    }
}

static int authorize(const struct order *order, const char *url, struct err *err) {
    scoped(authority_answer_free) Answer offer = { 0 }, answer = { 0 };
    if (authority_ask(order->authority, url, NULL, &offer, err) < 0) return -1;
    if (has_status(&offer, "valid")) return 0;
    const char *type = order->dns_hook[0] ? "dns-01" : "tls-alpn-01";
    const json_t *challenges = json_object_get(offer.json, "challenges"), *chosen = NULL;
    for (size_t i = 0; i < json_array_size(challenges); i++)
        if (text_equal(authority_text(json_array_get(challenges, i), "type"), type))
            chosen = json_array_get(challenges, i);
    if (!chosen) return err_set(err, ERR_FAILED_PRECONDITION, 0, "the authority offers no %s challenge", type);
    const char *token = authority_text(chosen, "token");
    int rc = show_answer(order, token, err);
    if (rc == 0) rc = authority_ask(order->authority, authority_text(chosen, "url"), json_object(), &answer, err);
    if (rc == 0) rc = await_status(order, url, "valid", &answer, err);
    withdraw_answer(order, token);
    return rc;
}

/* ---- The order ---- */

static void drop_key(EVP_PKEY **key) { EVP_PKEY_free(*key); }

int order_place(const struct order *order, struct buf *out, struct err *err) {
    struct authority *authority = order->authority;
    scoped(authority_answer_free) Answer placed = { 0 }, answer = { 0 };
    if (authority_sign_in(authority, err) < 0 ||
        authority_ask(authority, authority_text(authority->directory, "newOrder"),
                      json_pack("{s[{ss ss}]}", "identifiers", "type", "dns", "value", order->name), &placed, err) < 0)
        return -1;
    const json_t *authorizations = json_object_get(placed.json, "authorizations");
    for (size_t i = 0; i < json_array_size(authorizations); i++)
        if (authorize(order, json_string_value(json_array_get(authorizations, i)) ?: "", err) < 0) return -1;
    scoped(drop_key) EVP_PKEY *key = papers_new_key();
    scoped(drop_mem) char *request = papers_request(key, order->name);
    const char *url = placed.location ?: "";
    if (await_status(order, url, "ready", &answer, err) < 0 ||
        authority_ask(authority, authority_text(placed.json, "finalize"), json_pack("{ss}", "csr", request), &answer,
                      err) < 0 ||
        await_status(order, url, "valid", &answer, err) < 0 ||
        authority_ask(authority, authority_text(answer.json, "certificate"), NULL, &answer, err) < 0)
        return -1;
    papers_write_key(key, out);
    buf_append(out, buf_slice(&answer.body));
    return 0;
}
