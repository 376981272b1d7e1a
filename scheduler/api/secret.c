#include "scheduler/state/secret.h"
#include "common/base/clock.h"
#include "common/base/log.h"
#include "scheduler/api/api.h"
#include "scheduler/api/page.h"
#include "scheduler/api/waiter.h"
#include "scheduler/state/spec.h"
#include "scheduler/state/tenancy.h"
#include "scheduler/vault.h"

static void store(struct scheduler *scheduler, const Secret *secret, const char *value) {
    scoped(buf_free) struct buf description = { 0 }, sealed = { 0 };
    message_pack(secret, &description);
    vault_seal(scheduler->vault, buf_slice(&description), value, &sealed);
    struct key name = state_key(secret->project, secret->name);
    StoredSecret stored = BOTHY__INTERNAL__V1__STORED_SECRET__INIT;
    stored.tenant = secret->tenant;
    stored.name = name.text;
    stored.description = bytes_of_slice(buf_slice(&description));
    stored.sealed_value = bytes_of_slice(buf_slice(&sealed));
    state_put(&scheduler->state, KIND_SECRET, &stored);
}

/* NULL unless its seal holds, or else a rotation would put a new value under rules that someone had forged. */
static Secret *unseal(const struct scheduler *scheduler, const StoredSecret *stored, char **ret_value) {
    *ret_value =
        vault_unseal(scheduler->vault, slice_of_bytes(stored->description), slice_of_bytes(stored->sealed_value));
    return *ret_value ? secret_describe(stored) : NULL;
}

void api_reseal_secrets(struct scheduler *scheduler) {
    size_t count = 0;
    MAP_FOREACH(entry, &scheduler->state.tables[KIND_SECRET]) {
        const StoredSecret *stored = entry->value;
        scoped(drop_mem) char *value = NULL;
        scoped(drop_message) Secret *secret = unseal(scheduler, stored, &value);
        if (!secret)
            log_error("no key in `secrets_key_file` opens the secret %s, so workspaces go without it", entry->key);
        if (!secret || !vault_is_stale(scheduler->vault, slice_of_bytes(stored->sealed_value))) continue;
        store(scheduler, secret, value);
        count++;
    }
    if (count) log_info("sealed %zu secrets with the first key", count);
}

static int project_of(const struct call *call, const void *request, char **ret_project, struct err *err) {
    *ret_project = (char *)message_get_string(request, "project");
    if (spec_confine(ret_project, call_header(call), err) < 0) return -1;
    if (!**ret_project) *ret_project = "default";
    return 0;
}

static const StoredSecret *find(const struct scheduler *scheduler, const struct call *call, const void *request,
                                struct err *err) {
    char *project;
    if (project_of(call, request, &project, err) < 0) return NULL;
    return secret_find(&scheduler->state, call_header(call)->tenant, project, message_get_string(request, "name"), err);
}

static void write_version(struct scheduler *scheduler, struct call *call, Secret secret, const char *value) {
    int64_t now_us = clock_wall_us();
    Google__Protobuf__Timestamp now = timestamp_from_us(now_us);
    secret.version++;
    secret.create_time = secret.create_time ?: &now;
    secret.update_time = &now;
    struct err err;
    if (secret_check(&scheduler->state, &secret, value, &err) < 0 ||
        !tenancy_ensure_project(&scheduler->state, secret.tenant, secret.project, now_us, &err))
        return call_close(call, &err);
    store(scheduler, &secret, value);
    Bothy__V1__SecretServiceSetResponse set = BOTHY__V1__SECRET_SERVICE_SET_RESPONSE__INIT;
    Bothy__V1__SecretServiceRotateResponse rotated = BOTHY__V1__SECRET_SERVICE_ROTATE_RESPONSE__INIT;
    set.secret = rotated.secret = &secret;
    waiter_reply_when_saved(scheduler, call, call_method(call)->id == METHOD_SECRET_SET ? &set.base : &rotated.base);
}

void api_secret_set(void *scheduler, struct call *call, const void *message) {
    const Bothy__V1__SecretServiceSetRequest *request = message;
    struct err err;
    const StoredSecret *stored = find(scheduler, call, request, &err);
    scoped(drop_message) Secret *old = stored ? secret_describe(stored) : NULL;
    scoped(drop_mem) char *default_env = secret_default_env(request->name);
    Secret secret = BOTHY__V1__SECRET__INIT;
    if (project_of(call, request, &secret.project, &err) < 0) return call_close(call, &err);
    secret.name = request->name;
    secret.tenant = call_header(call)->tenant;
    secret.n_rules = request->n_rules;
    secret.rules = request->rules;
    secret.exposed = request->exposed;
    secret.env = request->env[0] ? request->env : default_env;
    secret.version = old ? old->version : 0;
    secret.create_time = old ? old->create_time : NULL;
    write_version(scheduler, call, secret, request->value);
}

void api_secret_rotate(void *scheduler, struct call *call, const void *message) {
    struct err err;
    const StoredSecret *stored = find(scheduler, call, message, &err);
    if (!stored) return call_close(call, &err);
    scoped(drop_mem) char *old_value = NULL;
    scoped(drop_message) Secret *secret = unseal(scheduler, stored, &old_value);
    if (!secret) return call_refuse(call, ERR_DATA_LOSS, "the secret is damaged, or its key is lost; set it anew");
    write_version(scheduler, call, *secret, ((const Bothy__V1__SecretServiceRotateRequest *)message)->value);
}

static void *describe(const void *stored, const void *unused) { return secret_describe(stored); }

void api_secret_list(void *ctx, struct call *call, const void *request) {
    struct scheduler *scheduler = ctx;
    char *project = (char *)message_get_string(request, "project");
    struct err err;
    if (spec_confine(&project, call_header(call), &err) < 0) return call_close(call, &err);
    struct key prefix = state_key(call_header(call)->tenant, project[0] ? state_key(project, "").text : "");
    page_reply(call, request, &scheduler->state.tables[KIND_SECRET], prefix.text, describe, NULL);
}

void api_secret_delete(void *ctx, struct call *call, const void *request) {
    struct scheduler *scheduler = ctx;
    struct err err;
    const StoredSecret *stored = find(scheduler, call, request, &err);
    if (!stored) return call_close(call, &err);
    state_remove(&scheduler->state, KIND_SECRET, stored);
    Bothy__V1__SecretServiceDeleteResponse response = BOTHY__V1__SECRET_SERVICE_DELETE_RESPONSE__INIT;
    waiter_reply_when_saved(scheduler, call, &response);
}
