#include "scheduler/state/environment.h"

#include "common/digest/digest.h"
#include "scheduler/state/release.h"
#include "scheduler/state/route.h"
#include "scheduler/state/spec.h"
#include "scheduler/state/tenancy.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>

#define DRAIN_MS_DEFAULT 30000
#define DRAIN_MS_MAX 3600000

typedef Bothy__V1__EnvironmentServiceSetRequest SetRequest;

const Environment *environment_get(const struct state *state, const char *tenant, const char *project,
                                   const char *name) {
    const StoredEnvironment *stored = state_get(state, KIND_ENVIRONMENT, state_project_key(tenant, project, name).text);
    return stored ? stored->environment : NULL;
}

const Environment *environment_find(const struct state *state, const char *tenant, const char *project,
                                    const char *name, struct err *err) {
    const Environment *environment = environment_get(state, tenant, project, name);
    if (!environment)
        err_set(err, ERR_ENVIRONMENT_NOT_FOUND, 0,
                "the project %s has no environment \"%.80s\"; `bothy environment ls` lists them", project, name);
    return environment;
}

const Environment *environment_put(struct state *state, const char *tenant, Environment environment) {
    struct key name = state_key(environment.project, environment.name);
    StoredEnvironment stored = BOTHY__INTERNAL__V1__STORED_ENVIRONMENT__INIT;
    stored.tenant = (char *)tenant;
    stored.name = name.text;
    stored.environment = &environment;
    return ((const StoredEnvironment *)state_put(state, KIND_ENVIRONMENT, &stored))->environment;
}

static int check_power(const CallHeader *caller, const Bothy__V1__ReleaseRule *rule, struct err *err) {
    if (!rule || (!rule->approvals && !rule->n_steps) || caller->scopes & SCOPE_MANAGE) return 0;
    return err_set(err, ERR_PERMISSION_DENIED, 0,
                   "only an admin's API key may set a rule, or change an environment that has one");
}

static int check(const Environment *environment, struct err *err) {
    const Bothy__V1__ReleaseRule *rule = environment->rule;
    uint64_t drain_ms = 0, sleep_ms = 0;
    if (name_check("an environment's name", environment->name, err) < 0 ||
        duration_to_ms(environment->drain_timeout, "drain_timeout", &drain_ms, err) < 0 ||
        duration_to_ms(environment->sleep_after, "sleep_after", &sleep_ms, err) < 0)
        return -1;
    for (size_t i = 0; rule && i < rule->n_steps; i++)
        if (name_check("a step's name", rule->steps[i], err) < 0) return -1;
    for (size_t i = 0; i < environment->n_env; i++)
        if (!environment->env[i]->key[0] || strchr(environment->env[i]->key, '='))
            return err_set(err, ERR_INVALID_ARGUMENT, 0, "\"%.80s\" cannot name an environment variable",
                           environment->env[i]->key);
    if (environment->replicas > REPLICAS_MAX || (rule && rule->approvals > APPROVALS_MAX))
        return err_set(err, ERR_INVALID_ARGUMENT, 0,
                       "an environment has at most %d replicas, and needs at most %d approvals", REPLICAS_MAX,
                       APPROVALS_MAX);
    if (drain_ms > DRAIN_MS_MAX || (sleep_ms && sleep_ms < 1000))
        return err_set(err, ERR_INVALID_ARGUMENT, 0,
                       "`drain_timeout` is at most an hour, and `sleep_after` at least a second");
    if (!protobuf_c_enum_descriptor_get_value(&bothy__v1__visibility__descriptor, (int)environment->visibility))
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "`visibility` must be PRIVATE or PUBLIC");
    if (protobuf_c_message_get_packed_size(&environment->base) <= ENVIRONMENT_BYTES_MAX &&
        environment->n_env <= MESSAGE_MAP_ENTRIES_MAX / 2)
        return 0;
    return err_set(err, ERR_TOO_BIG, 0, "the environment has too many variables, or too long ones; remove some");
}

/* "shop-staging-3f9a1c". The last part keeps another tenant from taking it first. */
static struct route_label usual_route(const char *tenant, const SetRequest *request, int64_t now_us) {
    scoped(drop_mem) char *seed = mem_printf("%s/%s/%s/%" PRId64, tenant, request->project, request->name, now_us);
    const char *first = text_equal(request->project, "default") ? "app" : request->project;
    struct route_label label;
    (void)snprintf(label.text, sizeof label.text, "%s%.24s-%.24s-%.6s",
                   isalpha((uint8_t)first[0]) && strncasecmp(first, "xn", 2) != 0 ? "" : "app-", first, request->name,
                   digest_digits(digest_of(slice_str(seed)).text));
    text_lower(label.text);
    for (char *mark; (mark = strpbrk(label.text, "._"));) *mark = '-';
    return label;
}

static void *change_env(Environment *environment, const SetRequest *request) {
    struct message_pair **env = spec_merge(environment->env, &environment->n_env, request->env, request->n_env);
    size_t kept = 0;
    for (size_t i = 0; i < environment->n_env; i++) {
        bool goes = false;
        for (size_t k = 0; k < request->n_remove_env; k++) goes |= text_equal(request->remove_env[k], env[i]->key);
        if (!goes) env[kept++] = env[i];
    }
    environment->n_env = kept;
    return environment->env = (void *)env;
}

const Environment *environment_set(struct state *state, const CallHeader *caller, const SetRequest *request,
                                   int64_t now_us, struct err *err) {
    const Environment *old = environment_get(state, caller->tenant, request->project, request->name);
    Environment next = old ? *old : (Environment)BOTHY__V1__ENVIRONMENT__INIT;
    struct route_label usual = usual_route(caller->tenant, request, now_us);
    Google__Protobuf__Timestamp now = timestamp_from_us(now_us);
    Google__Protobuf__Duration drain = duration_from_ms(DRAIN_MS_DEFAULT);
    next.name = request->name;
    next.project = request->project;
    next.route = request->route[0] ? request->route : old ? old->route : usual.text;
    next.visibility = request->visibility ?: next.visibility ?: BOTHY__V1__VISIBILITY__VISIBILITY_PRIVATE;
    next.replicas = request->replicas ?: next.replicas ?: 1;
    next.rule = request->rule ?: next.rule;
    next.drain_timeout = request->drain_timeout ?: next.drain_timeout ?: &drain;
    next.sleep_after = request->sleep_after ?: next.sleep_after;
    next.create_time = next.create_time ?: &now;
    scoped(drop_mem) void *env = change_env(&next, request);
    if (!old && state_account(state, caller->tenant)->counts[KIND_ENVIRONMENT] >= ENVIRONMENTS_MAX) {
        err_set(err, ERR_RESOURCE_EXHAUSTED, 0, "a tenant has at most %d environments; delete one", ENVIRONMENTS_MAX);
        return NULL;
    }
    bool moves = !old || !text_equal(old->route, next.route);
    if ((old && check_power(caller, old->rule, err) < 0) || check_power(caller, next.rule, err) < 0 ||
        check(&next, err) < 0 || !tenancy_ensure_project(state, caller->tenant, next.project, now_us, err) ||
        (moves && route_reserve(state, caller, &next, err) < 0))
        return NULL;
    if (moves && old) route_unreserve(state, old->route);
    const StoredRelease *serving = release_get(state, caller->tenant, next.release);
    if (serving) route_lead(state, &next, serving->release);
    return environment_put(state, caller->tenant, next);
}

int environment_delete(struct state *state, const CallHeader *caller, const Environment *environment, int64_t now_us,
                       struct err *err) {
    if (check_power(caller, environment->rule, err) < 0) return -1;
    route_unreserve(state, environment->route);
    releases_delete(state, caller->tenant, environment, now_us);
    struct key key = state_project_key(caller->tenant, environment->project, environment->name);
    state_remove(state, KIND_ENVIRONMENT, state_get(state, KIND_ENVIRONMENT, key.text));
    return 0;
}
