#include "scheduler/state/tenancy.h"

#include "scheduler/state/access.h"
#include "scheduler/state/lifecycle.h"
#include "scheduler/state/place.h"
#include "scheduler/state/retention.h"
#include "scheduler/state/spec.h"
#include "scheduler/state/volume.h"

#include "scheduler/state/egress.h"
#include "scheduler/state/task.h"
#include <inttypes.h>
#include <stdio.h>

typedef Bothy__V1__Quota Quota;
static const Quota no_quota = BOTHY__V1__QUOTA__INIT;

static const Tenant *put_tenant(struct state *state, Tenant tenant, const char *event_type) {
    Event event = BOTHY__V1__EVENT__INIT;
    event.type = (char *)event_type;
    event.tenant = tenant.name;
    event.message = tenant.state_message;
    state_emit(state, event);
    return state_put(state, KIND_TENANT, &tenant);
}

static int check_repeat(const Tenant *tenant, const Bothy__V1__TenantServiceCreateRequest *request, struct err *err) {
    if (tenant->state == TENANT_STATE(DELETED))
        return err_set(err, ERR_ALREADY_EXISTS, 0,
                       "\"%s\" was a tenant's name, and is never used again; choose another", tenant->name);
    if (request->name[0] && !text_equal(request->name, tenant->name))
        return err_set(err, ERR_ALREADY_EXISTS, 0, "the tenant %s has that external id; give each its own",
                       tenant->name);
    if (request->external_id[0] && !text_equal(request->external_id, tenant->external_id))
        return err_set(err, ERR_ALREADY_EXISTS, 0, "the tenant %s has another external id; choose another name",
                       tenant->name);
    if (request->quota && !message_equal(request->quota, tenant->quota ?: &no_quota))
        return err_set(err, ERR_ALREADY_EXISTS, 0,
                       "the tenant %s has another quota; `bothy admin tenant update` changes it", tenant->name);
    return 0;
}

const Tenant *tenancy_create(struct state *state, const Bothy__V1__TenantServiceCreateRequest *request,
                             const char *spare_name, int64_t now_us, bool *ret_created, struct err *err) {
    const Tenant *existing =
        map_get(&state->external_ids, request->external_id) ?: state_get(state, KIND_TENANT, request->name);
    *ret_created = !existing;
    if (existing) return check_repeat(existing, request, err) < 0 ? NULL : existing;

    Google__Protobuf__Timestamp now = timestamp_from_us(now_us);
    Tenant tenant = BOTHY__V1__TENANT__INIT;
    tenant.name = request->name[0] || !request->external_id[0] ? request->name : (char *)spare_name;
    tenant.external_id = request->external_id;
    tenant.state = TENANT_STATE(ACTIVE);
    tenant.quota = request->quota ?: (Quota *)&no_quota;
    tenant.create_time = &now;
    Principal admin = BOTHY__V1__PRINCIPAL__INIT;
    admin.tenant = tenant.name;
    admin.name = FIRST_ADMIN_NAME;
    admin.kind = BOTHY__V1__PRINCIPAL_KIND__PRINCIPAL_KIND_PERSON;
    admin.role = ROLE(ADMIN);
    if (name_check("a tenant's name", tenant.name, err) < 0 ||
        name_check_text("an external id", tenant.external_id, err) < 0 ||
        !access_add_principal(state, admin, now_us, err) ||
        !tenancy_ensure_project(state, tenant.name, "default", now_us, err))
        return NULL;
    return put_tenant(state, tenant, "tenant.created");
}

const Tenant *tenancy_set_quota(struct state *state, const Tenant *tenant, const Quota *quota) {
    Tenant changed = *tenant;
    changed.quota = (Quota *)quota;
    return put_tenant(state, changed, "tenant.updated");
}

static const Tenant *set_state(struct state *state, Tenant changed, const char *event_type) {
    const Tenant *tenant = put_tenant(state, changed, event_type);
    MAP_FOREACH_PREFIX(entry, &state->names, state_key(tenant->name, "").text)
        lifecycle_follow_tenant(state, entry->value);
    return tenant;
}

const Tenant *tenancy_suspend(struct state *state, const Tenant *tenant, const char *message, bool over_budget) {
    if (tenant->state == TENANT_STATE(SUSPENDED) && text_equal(tenant->state_message, message) &&
        !!tenant->over_budget == over_budget)
        return tenant;
    Tenant changed = *tenant;
    changed.state = TENANT_STATE(SUSPENDED);
    changed.state_message = (char *)message;
    changed.over_budget = over_budget;
    return set_state(state, changed, "tenant.suspended");
}

const Tenant *tenancy_resume(struct state *state, const Tenant *tenant) {
    if (tenant->state == TENANT_STATE(ACTIVE)) return tenant;
    Tenant changed = *tenant;
    changed.state = TENANT_STATE(ACTIVE);
    changed.state_message = "";
    changed.over_budget = false;
    return set_state(state, changed, "tenant.resumed");
}

void tenancy_delete(struct state *state, const Tenant *tenant) {
    Tenant tombstone = BOTHY__V1__TENANT__INIT;
    tombstone.name = tenant->name;
    tombstone.state = TENANT_STATE(DELETED);
    tenant = set_state(state, tombstone, "tenant.deleted");
    access_revoke_all(state, tenant->name, NULL, NULL);
    struct key prefix = state_key(tenant->name, "");
    MAP_FOREACH_PREFIX(entry, &state->volume_names, prefix.text) volume_delete(state, entry->value);
    static const enum kind kinds[] = { KIND_PROJECT, KIND_PRINCIPAL,   KIND_BOUND,   KIND_SECRET, KIND_WEBHOOK,
                                       KIND_BLOB,    KIND_MANIFEST,    KIND_TAG,     KIND_BUILD,  KIND_OUTCOME,
                                       KIND_TRIGGER, KIND_ENVIRONMENT, KIND_RELEASE, KIND_TASK,   KIND_COMMENT };
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        MAP_FOREACH_PREFIX(entry, &state->tables[kinds[i]], prefix.text) state_remove(state, kinds[i], entry->value);
}

/* ---- Quotas ---- */

Quota tenancy_used(const struct state *state, const char *tenant) {
    const struct account *account = map_get(&state->accounts, tenant);
    Quota used = no_quota;
    if (!account) return used;
    used.workspaces = account->workspace_load.count;
    used.sandboxes = account->sandbox_load.count;
    used.cpu_millicores = account->workspace_load.cpu_millicores + account->sandbox_load.cpu_millicores;
    used.memory_bytes = account->workspace_load.memory_bytes + account->sandbox_load.memory_bytes;
    used.disk_bytes = account->workspace_load.disk_bytes + account->sandbox_load.disk_bytes + account->volume_bytes +
                      account->blob_bytes;
    return used;
}

static struct short_text show_count(uint64_t count) {
    struct short_text out;
    (void)snprintf(out.text, sizeof out.text, "%" PRIu64, count);
    return out;
}

static struct short_text show_cores(uint64_t millicores) {
    struct short_text out;
    (void)snprintf(out.text, sizeof out.text, "%g", (double)millicores / 1000);
    return out;
}

static int check_quota(const struct state *state, const Tenant *tenant, Quota more, struct err *err) {
    const Quota *quota = tenant->quota ?: &no_quota, used = tenancy_used(state, tenant->name);
    const struct {
        const char *what;
        struct short_text (*show)(uint64_t amount);
        uint64_t limit, used, more;
    } rows[] = {
        { "workspaces", show_count, quota->workspaces, used.workspaces, more.workspaces },
        { "sandboxes at once", show_count, quota->sandboxes, used.sandboxes, more.sandboxes },
        { "CPU", show_cores, quota->cpu_millicores, used.cpu_millicores, more.cpu_millicores },
        { "memory", text_size, quota->memory_bytes, used.memory_bytes, more.memory_bytes },
        { "disk", text_size, quota->disk_bytes, used.disk_bytes, more.disk_bytes },
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        uint64_t left = rows[i].limit > rows[i].used ? rows[i].limit - rows[i].used : 0;
        if (!rows[i].limit || rows[i].more <= left) continue;
        err_set(err, ERR_QUOTA_EXCEEDED, 0,
                "the tenant's quota of %s is %s, of which %s is in use, and this needs %s more; free some, or ask the "
                "operator for a larger quota",
                rows[i].what, rows[i].show(rows[i].limit).text, rows[i].show(rows[i].used).text,
                rows[i].show(rows[i].more).text);
        err->retry_after_ms = ROOM_RETRY_MS;
        return -1;
    }
    return 0;
}

static Quota growth(const Bothy__V1__Resources *from, const Bothy__V1__Resources *to) {
    Quota more = no_quota;
    if (to->cpu_millicores > from->cpu_millicores) more.cpu_millicores = to->cpu_millicores - from->cpu_millicores;
    if (to->memory_bytes > from->memory_bytes) more.memory_bytes = to->memory_bytes - from->memory_bytes;
    if (to->disk_bytes > from->disk_bytes) more.disk_bytes = to->disk_bytes - from->disk_bytes;
    return more;
}

static int check_volume_count(struct state *state, const char *tenant, uint32_t more, struct err *err) {
    if (!more || state_account(state, tenant)->counts[KIND_VOLUME] + more <= VOLUMES_MAX) return 0;
    return err_set(err, ERR_RESOURCE_EXHAUSTED, 0, "a tenant has at most %d volumes and caches; delete one first",
                   VOLUMES_MAX);
}

static const Tenant *find_active(const struct state *state, const char *name, struct err *err) {
    const Tenant *tenant = state_find_tenant(state, name, err);
    if (!tenant || tenant->state != TENANT_STATE(SUSPENDED)) return tenant;
    err_set(err, ERR_TENANT_SUSPENDED, 0, "the tenant %s is suspended; the operator can resume it", tenant->name);
    return NULL;
}

int tenancy_admit_volumes(struct state *state, const char *name, uint32_t count, uint64_t size_bytes, struct err *err) {
    const Tenant *tenant = find_active(state, name, err);
    Quota more = no_quota;
    more.disk_bytes = count * size_bytes;
    return !tenant || check_volume_count(state, name, count, err) < 0 ? -1 : check_quota(state, tenant, more, err);
}

int tenancy_admit_bytes(const struct state *state, const char *name, uint64_t size_bytes, struct err *err) {
    const Tenant *tenant = find_active(state, name, err);
    Quota more = no_quota;
    more.disk_bytes = size_bytes;
    return tenant ? check_quota(state, tenant, more, err) : -1;
}

int tenancy_admit(struct state *state, const Placement *draft, uint32_t count, uint32_t cache_count,
                  uint64_t monotonic_us, struct err *err) {
    const Tenant *tenant = find_active(state, draft->tenant, err);
    if (!tenant || check_volume_count(state, tenant->name, cache_count, err) < 0) return -1;
    const BudgetHold *hold = holds_find(state->holds, draft);
    if (hold) return err_set(err, ERR_OVER_BUDGET, 0, "%s", hold->message);
    Quota more = no_quota;
    more.cpu_millicores = (uint64_t)count * draft->resources->cpu_millicores;
    more.memory_bytes = count * draft->resources->memory_bytes;
    more.disk_bytes = count * draft->resources->disk_bytes + cache_count * VOLUME_SIZE_DEFAULT_BYTES;
    *(draft->sandbox ? &more.sandboxes : &more.workspaces) = count;
    if (check_quota(state, tenant, more, err) < 0) return -1;
    uint32_t per_second = (tenant->quota ?: &no_quota)->creates_per_second;
    struct rate *creates = &state_account(state, tenant->name)->creates;
    unsigned wait_ms = rate_take(creates, per_second, monotonic_us);
    if (!wait_ms) rate_owe(creates, per_second, count - 1);
    if (!wait_ms)
        return tenancy_ensure_project(state, tenant->name, draft->project, draft->create_time_us, err) ? 0 : -1;
    err_set(err, ERR_RATE_LIMITED, 0,
            "the tenant may create %" PRIu32 " workspaces and sandboxes a second; try again in %u ms", per_second,
            wait_ms);
    err->retry_after_ms = wait_ms;
    return -1;
}

int tenancy_admit_resize(const struct state *state, const Placement *placement, const Bothy__V1__Resources *resources,
                         struct err *err) {
    const Tenant *tenant = state_find_tenant(state, placement->tenant, err);
    return tenant ? check_quota(state, tenant, growth(placement->resources, resources), err) : -1;
}

/* ---- Projects ---- */

const Project *tenancy_ensure_project(struct state *state, const char *tenant, const char *name, int64_t now_us,
                                      struct err *err) {
    const Project *existing = state_get(state, KIND_PROJECT, state_key(tenant, name).text);
    if (existing || name_check("a project's name", name, err) < 0) return existing;
    if (state_account(state, tenant)->counts[KIND_PROJECT] >= PROJECTS_MAX) {
        err_set(err, ERR_RESOURCE_EXHAUSTED, 0, "a tenant has at most %d projects; delete one first", PROJECTS_MAX);
        return NULL;
    }
    Google__Protobuf__Timestamp now = timestamp_from_us(now_us);
    Project project = BOTHY__V1__PROJECT__INIT;
    project.tenant = (char *)tenant;
    project.name = (char *)name;
    project.create_time = &now;
    return state_put(state, KIND_PROJECT, &project);
}

static bool is_limited_to(const Token *token, const void *project) { return text_equal(token->project, project); }

int tenancy_delete_project(struct state *state, const char *tenant, const char *name, struct err *err) {
    const Project *project = state_get(state, KIND_PROJECT, state_key(tenant, name).text);
    if (!project)
        return err_set(err, ERR_PROJECT_NOT_FOUND, 0, "there is no project \"%.80s\"; `bothy project ls` lists them",
                       name);
    MAP_FOREACH_PREFIX(entry, &state->names, state_key(tenant, "").text) {
        const Placement *placement = ((const struct workspace *)entry->value)->stored->placement;
        if (text_equal(placement->project, name))
            return err_set(err, ERR_FAILED_PRECONDITION, 0, "the project %s holds the workspace %s; delete that first",
                           name, placement->name);
    }
    struct key prefix = state_key(tenant, state_key(name, "").text);
    MAP_FOREACH_PREFIX(entry, &state->volume_names, prefix.text) {
        const Volume *volume = ((const StoredVolume *)entry->value)->volume;
        if (!volume->cache)
            return err_set(err, ERR_FAILED_PRECONDITION, 0, "the project %s holds the volume %s; delete that first",
                           name, volume->name);
    }
    const struct map_entry *secret = map_next(&state->tables[KIND_SECRET], prefix.text, NULL);
    if (secret)
        return err_set(err, ERR_FAILED_PRECONDITION, 0, "the project %s holds the secret %s; delete that first", name,
                       secret->key + strlen(prefix.text));
    if (retention_forget_project(state, tenant, name, err) < 0) return -1;
    MAP_FOREACH_PREFIX(entry, &state->volume_names, prefix.text) volume_delete(state, entry->value);
    tasks_forget_project(state, tenant, name);
    egress_set_bound(state, tenant, name, NULL);
    access_revoke_all(state, tenant, is_limited_to, name);
    state_remove(state, KIND_PROJECT, project);
    return 0;
}
