/* EnvironmentService and ReleaseService. */
#include "scheduler/state/release.h"

#include "common/base/clock.h"
#include "scheduler/api/api.h"
#include "scheduler/api/page.h"
#include "scheduler/builds/api.h"
#include "scheduler/builds/watch.h"
#include "scheduler/state/route.h"

struct viewer {
    const struct scheduler *scheduler;
    const struct call *call;
    const void *request; /* Of a list. */
};

/* ---- Environments ---- */

static void *show_environment(const struct viewer *viewer, const Environment *environment) {
    Environment shown = *environment;
    scoped(drop_mem) char *url = shown.url = api_route_url(viewer->scheduler, environment->route);
    if (!(call_header(viewer->call)->scopes & SCOPE_EXEC)) shown.n_env = 0;
    return message_clone(&shown);
}

static void reply_environment(struct scheduler *scheduler, struct call *call, const Environment *environment) {
    scoped(drop_message) void *shown = show_environment(&(struct viewer){ scheduler, call }, environment);
    request_reply(scheduler, call, shown);
}

/* NULL once the call has been refused. */
static const Environment *find_environment(struct scheduler *scheduler, struct call *call, const void *request) {
    const char *project = request_project(call, message_get_string(request, "project"));
    if (!project) return NULL;
    struct err err;
    const Environment *environment = environment_find(&scheduler->state, call_header(call)->tenant, project,
                                                      message_get_string(request, "environment"), &err);
    if (!environment) call_close(call, &err);
    return environment;
}

void api_environment_set(void *ctx, struct call *call, const void *message) {
    struct scheduler *scheduler = ctx;
    Bothy__V1__EnvironmentServiceSetRequest request = *(const Bothy__V1__EnvironmentServiceSetRequest *)message;
    struct route_label route = { "" };
    struct err err;
    if (!(request.project = request_project(call, request.project))) return;
    if (request.route[0] && route_read_name(request.route, scheduler->settings->workspace_domain, &route, &err) < 0)
        return call_close(call, &err);
    request.route = route.text;
    const Environment *environment =
        environment_set(&scheduler->state, call_header(call), &request, clock_wall_us(), &err);
    environment ? reply_environment(scheduler, call, environment) : call_close(call, &err);
}

void api_environment_get(void *scheduler, struct call *call, const void *request) {
    const Environment *environment = find_environment(scheduler, call, request);
    if (environment) reply_environment(scheduler, call, environment);
}

static void *list_environment(const void *value, const void *ctx) {
    const struct viewer *viewer = ctx;
    const Environment *environment = ((const StoredEnvironment *)value)->environment;
    return request_lists(viewer->call, viewer->request, environment->project) ? show_environment(viewer, environment)
                                                                              : NULL;
}

void api_environment_list(void *ctx, struct call *call, const void *request) {
    struct scheduler *scheduler = ctx;
    page_reply(call, request, &scheduler->state.tables[KIND_ENVIRONMENT], page_prefix(call).text, list_environment,
               &(struct viewer){ scheduler, call, request });
}

void api_environment_delete(void *ctx, struct call *call, const void *request) {
    struct scheduler *scheduler = ctx;
    const Environment *environment = find_environment(scheduler, call, request);
    struct err err;
    if (!environment) return;
    if (environment_delete(&scheduler->state, call_header(call), environment, clock_wall_us(), &err) < 0)
        return call_close(call, &err);
    request_reply(scheduler, call, NULL);
}

/* ---- Releases ---- */

static void *show_release(const struct viewer *viewer, const Release *release) {
    const Environment *environment =
        environment_get(&viewer->scheduler->state, release->tenant, release->project, release->environment);
    Release shown = *release;
    scoped(drop_mem) char *url = shown.url =
        environment ? api_route_url(viewer->scheduler, environment->route) : mem_strdup("");
    scoped(drop_message) Bothy__V1__App *app = shown.app = watch_show_app(release->app, call_header(viewer->call));
    return message_clone(&shown);
}

static void reply_release(struct scheduler *scheduler, struct call *call, const StoredRelease *stored,
                          const struct err *otherwise) {
    if (!stored) return call_close(call, otherwise);
    scoped(drop_message) void *shown = show_release(&(struct viewer){ scheduler, call }, stored->release);
    request_reply(scheduler, call, shown);
}

static const StoredRelease *find_release(const struct scheduler *scheduler, const struct call *call,
                                         const void *request, struct err *err) {
    return release_find(&scheduler->state, call_header(call), message_get_string(request, "release"), err);
}

void api_release_create(void *ctx, struct call *call, const void *message) {
    struct scheduler *scheduler = ctx;
    const Bothy__V1__ReleaseServiceCreateRequest *request = message;
    struct asker asker = request_asker(scheduler, call);
    struct err err;
    const StoredBuild *build = build_find(&scheduler->state, call_header(call), request->build, &err);
    reply_release(scheduler, call,
                  build ? release_create(&scheduler->state, build->build, request->environment, &asker, &err) : NULL,
                  &err);
}

void api_release_approve(void *ctx, struct call *call, const void *request) {
    struct scheduler *scheduler = ctx;
    struct asker asker = request_asker(scheduler, call);
    struct err err;
    const StoredRelease *stored = find_release(scheduler, call, request, &err);
    reply_release(scheduler, call, stored ? release_approve(&scheduler->state, stored, request, &asker, &err) : NULL,
                  &err);
}

void api_release_cancel(void *ctx, struct call *call, const void *request) {
    struct scheduler *scheduler = ctx;
    struct asker asker = request_asker(scheduler, call);
    struct err err;
    const StoredRelease *stored = find_release(scheduler, call, request, &err);
    if (!stored || release_cancel(&scheduler->state, stored, &asker, &err) < 0) return call_close(call, &err);
    api_release_get(scheduler, call, request);
}

void api_release_rollback(void *ctx, struct call *call, const void *request) {
    struct scheduler *scheduler = ctx;
    const Environment *environment = find_environment(scheduler, call, request);
    if (!environment) return;
    struct asker asker = request_asker(scheduler, call);
    struct err err;
    const StoredRelease *target = NULL;
    if (message_get_string(request, "release")[0] && !(target = find_release(scheduler, call, request, &err)))
        return call_close(call, &err);
    reply_release(scheduler, call,
                  release_roll_back(&scheduler->state, call_header(call)->tenant, environment, target, &asker, &err),
                  &err);
}

void api_release_get(void *scheduler, struct call *call, const void *request) {
    struct err err;
    reply_release(scheduler, call, find_release(scheduler, call, request, &err), &err);
}

static void *list_release(const void *value, const void *ctx) {
    const struct viewer *viewer = ctx;
    const Release *release = ((const StoredRelease *)value)->release;
    const char *environment = message_get_string(viewer->request, "environment");
    bool is_listed = request_lists(viewer->call, viewer->request, release->project) &&
                     (!environment[0] || text_equal(environment, release->environment));
    return is_listed ? show_release(viewer, release) : NULL;
}

void api_release_list(void *ctx, struct call *call, const void *request) {
    struct scheduler *scheduler = ctx;
    page_reply(call, request, &scheduler->state.tables[KIND_RELEASE], page_prefix(call).text, list_release,
               &(struct viewer){ scheduler, call, request });
}
