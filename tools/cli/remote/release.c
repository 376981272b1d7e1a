/* `bothy release`, `rollback` and `deploy`. */
#include "common/base/clock.h"
#include "tools/cli/remote/commands.h"
#include "tools/cli/remote/egress.h"
#include "tools/cli/remote/follow.h"

#include <unistd.h>

#define ENVIRONMENT_DEFAULT "preview"
#define ROLLOUT_HELP \
    "Prints the URL once the release serves; or its id, if it waits for approval. The status is 1 if it does\n" \
    "not become ready, and then the old one goes on serving.\n"

static void print_outcome(const void *result) {
    const struct bothy_release *release = result;
    output_line("%s", release->serve_time_us ? release->url : release->id);
    if (text_equal(release->state, "pending"))
        output_note("bothy: it waits for approval by someone else: `bothy release approve %s`", release->id);
}

/* Ends a command that has made that release, or has failed to. */
static int follow_release(struct session *session, const struct args *args, const struct bothy_release *release) {
    if (release && release->rollout_build[0] && !args_flag(args, "no-wait")) {
        const struct bothy_build *rollout = ASK(session, bothy_build_get, release->rollout_build);
        release = follow_build(session, args, rollout) ? ASK(session, bothy_release_get, release->id) : NULL;
    }
    if (!release) return -1;
    bool has_failed = text_equal(release->state, "failed") || text_equal(release->state, "canceled");
    return session_show(session, release, has_failed ? NULL : print_outcome) ?: has_failed ? EXIT_BUILD_FAILED : 0;
}

/* ---- deploy ---- */

static bool holds(const struct args *args, const char *name) {
    scoped(drop_mem) char *path = mem_printf("%s/%s/%s", local_source(args), args_value(args, "dir", "."), name);
    return access(path, F_OK) == 0;
}

/* Whose .dockerignore counts in the upload. The cluster makes the same choice. */
static const char *local_dockerfile(const struct args *args) {
    const char *file = args_value(args, "file", NULL);
    if (!local_source(args) || args_flag(args, "run")) return NULL;
    if (file) return strstr(file, "Dockerfile") || strstr(file, "Containerfile") ? file : NULL;
    return !holds(args, "bothy.yaml") && holds(args, "Dockerfile") ? "Dockerfile" : NULL;
}

static json_t *json_of_list(const char *const *list) {
    json_t *array = json_array();
    for (; list && *list; list++) json_array_append_new(array, json_string(*list));
    return array;
}

/* JSON is YAML. The caller frees it. */
static char *pipeline_from_args(const struct args *args, const struct bothy_egress_policy *egress, struct err *err) {
    uint32_t port = 0;
    if (port_from_args(args, "port", &port, err) < 0) return NULL;
    json_t *pipeline = json_pack("{s{ss si ss ss* so so}}", "release", "run", args_value(args, "run", NULL), "port",
                                 port ?: 8080, "inputs", ".", "image", args_value(args, "image", NULL), "network",
                                 json_of_list(egress->allow), "secrets", json_of_list(egress->secrets));
    char *text = json_dumps(pipeline, 0);
    json_decref(pipeline);
    if (!text) err_set(err, ERR_INVALID_ARGUMENT, 0, "--run and --image must be text in UTF-8");
    return text;
}

static int deploy(struct session *session, const struct args *args) {
    scoped(drop_mem) const char **allow = list_from_args(args, "allow"), **secrets = list_from_args(args, "secret");
    scoped(drop_mem) char *pipeline = NULL;
    struct bothy_egress_policy egress = { sizeof egress, .allow = allow, .secrets = secrets };
    struct bothy_build_options options = { sizeof options,
                                           project_from_args(args),
                                           args_value(args, "file", NULL),
                                           NULL,
                                           args_value(args, "to", ENVIRONMENT_DEFAULT),
                                           &egress,
                                           .no_cache = args_flag(args, "no-cache") };
    struct bothy_build_source source;
    if (!args_flag(args, "run") && (args_flag(args, "port") || args_flag(args, "image")))
        return err_set(session->err, ERR_INVALID_ARGUMENT, 0,
                       "--port and --image go with --run; otherwise bothy.yaml or the Dockerfile says them");
    if (local_source(args) && holds(args, ".") && !args_flag(args, "run") && !options.file &&
        !holds(args, "bothy.yaml") && !holds(args, "Dockerfile"))
        return err_set(session->err, ERR_FILE_NOT_FOUND, 0,
                       "the directory has no bothy.yaml or Dockerfile; write one, or say what serves it with --run");
    if ((args_flag(args, "run") && !(pipeline = pipeline_from_args(args, &egress, session->err))) ||
        duration_from_args(args, "timeout", &options.timeout_ms, session->err) < 0 ||
        source_from_args(session, args, local_dockerfile(args), &source) < 0)
        return -1;
    options.pipeline = pipeline;
    if (args_flag(args, "public") &&
        !ASK(session, bothy_environment_set, options.environment,
             BOTHY_OPTIONS(bothy_environment_options, options.project, .visibility = "public")))
        return -1;
    const struct bothy_build *build = ASK(session, bothy_build_create, &source, &options);
    if (args_flag(args, "no-wait")) return follow_and_show(session, args, build, NULL);
    if (!(build = follow_build(session, args, build))) return -1;
    if (build_status(build)) return session_show(session, build, NULL) ?: EXIT_BUILD_FAILED;
    if (build->release[0]) return follow_release(session, args, ASK(session, bothy_release_get, build->release));
    if (!session->json) output_note("bothy: build %s succeeded, but %s", build->id, build->state_message);
    return session_show(session, build, NULL) ?: EXIT_BUILD_FAILED;
}

const struct command deploy_command = {
    .name = "deploy",
    .summary = "build a directory, a repository or a workspace, and serve it at a URL",
    .details = "  bothy deploy --run 'node server.js' --port 3000\n  bothy deploy --workspace dev --to production\n\n"
               "It runs the source's bothy.yaml, or else its Dockerfile.\n" SOURCE_HELP ROLLOUT_HELP,
    OPTIONS({ "to", "ENVIRONMENT", "where it is served (default " ENVIRONMENT_DEFAULT ", made if it is new)", 0 },
            { "public", NULL, "let anyone into that environment", 0 },
            { "file", "PATH", "the pipeline or the Dockerfile, by its path in the source", 'f' },
            { "run", "COMMAND", "instead of either: serve the files as they are, with this", 0 },
            { "port", "PORT", "where that listens, and its $PORT (default 8080)", 0 },
            { "image", "IMAGE", "what that runs on (default `default`)", 0 },
            { "allow", "RULE", "let that, or a Dockerfile's steps, reach a host or a preset; may be repeated", 0 },
            { "secret", "SECRET", "let them use a secret; may be repeated", 0 }, SOURCE_OPTIONS, NO_CACHE_OPTION,
            BUILD_TIMEOUT_OPTION, PROJECT_OPTION, FOLLOW_OPTIONS),
    SOURCE_WORD,
    .call = deploy,
    .audience = FOR_A_TENANT,
};

/* ---- release ---- */

static int create(struct session *session, const struct args *args) {
    return follow_release(session, args, ASK(session, bothy_release_create, args->words[0], args->words[1]));
}

const struct command release_create_command = {
    .name = "release create",
    .summary = "promote a build to an environment",
    .details = ROLLOUT_HELP,
    OPTIONS(FOLLOW_OPTIONS),
    TWO_WORDS("BUILD ENVIRONMENT"),
    .call = create,
    .audience = FOR_A_TENANT,
};

static int approve(struct session *session, const struct args *args) {
    struct bothy_approve_options options = { sizeof options, args_value(args, "digest", NULL),
                                             args_value(args, "comment", NULL) };
    return follow_release(session, args, ASK(session, bothy_release_approve, args->words[0], &options));
}

const struct command release_approve_command = {
    .name = "release approve",
    .summary = "approve someone else's release",
    .details = ROLLOUT_HELP,
    OPTIONS({ "comment", "TEXT", "for its history", 'm' },
            { "digest", "DIGEST", "fail unless the release has this digest", 0 }, FOLLOW_OPTIONS),
    ONE_WORD("RELEASE"),
    .call = approve,
    .audience = FOR_A_TENANT,
};

static int cancel(struct session *session, const struct args *args) {
    return session_show(session, ASK(session, bothy_release_cancel, args->words[0]), NULL);
}

const struct command release_cancel_command = { .name = "release cancel",
                                                .summary = "end a release that is not serving yet",
                                                ONE_WORD("RELEASE"),
                                                .call = cancel,
                                                .audience = FOR_A_TENANT };

static int rollback(struct session *session, const struct args *args) {
    if (refuse_empty_words(args, session->err) < 0) return -1;
    return follow_release(
        session, args, ASK(session, bothy_release_rollback, project_from_args(args), args->words[0], args->words[1]));
}

const struct command rollback_command = {
    .name = "rollback",
    .words = "ENVIRONMENT [RELEASE]",
    .summary = "serve an earlier release again",
    .details = "Without RELEASE, it is the one before. The approvals that it had count.\n" ROLLOUT_HELP,
    OPTIONS(PROJECT_OPTION, FOLLOW_OPTIONS),
    .words_min = 1,
    .words_max = 2,
    .call = rollback,
    .audience = FOR_A_TENANT,
};

static void add_row(struct table *table, const void *item) {
    const struct bothy_release *release = item;
    scoped(buf_free) struct buf approvers = { 0 };
    for (size_t i = 0; release->approvals[i]; i++)
        buf_printf(&approvers, "%s%s", i ? "," : "", release->approvals[i]->principal);
    table_add(table, "%s", release->id);
    table_add(table, "%s", release->project);
    table_add(table, "%s", release->environment);
    table_add(table, "%s%s", release->state, release->rollback_of[0] ? " (rollback)" : "");
    table_add(table, "%s", release->build);
    table_add(table, "%.12s", release->git_commit[0] ? release->git_commit : "-");
    table_add(table, "%s", age_text(release->create_time_us, clock_wall_us()).text);
    table_add_list(table, release->authors);
    table_add(table, "%s", approvers.len ? buf_cstr(&approvers) : "-");
}

static int ls(struct session *session, const struct args *args) {
    return session_list(session, ASK(session, bothy_release_list, project_from_args(args), args->words[0]),
                        "ID PROJECT ENVIRONMENT STATE BUILD COMMIT AGE AUTHORS APPROVERS", add_row);
}

const struct command release_ls_command = {
    .name = "release ls",
    .words = "[ENVIRONMENT]",
    .summary = "list the releases, and who approved each",
    OPTIONS(ONLY_PROJECT_OPTION),
    .words_max = 1,
    .call = ls,
    .audience = FOR_A_TENANT,
};

static void print_release(const void *result) {
    const struct bothy_release *release = result;
    const struct bothy_app *app = release->app;
    output_field("id", "%s", release->id);
    output_field("project", "%s", release->project);
    output_field("environment", "%s", release->environment);
    output_field("url", "%s", release->url);
    output_field("state", "%s%s%s", release->state, release->state_message[0] ? ": " : "", release->state_message);
    output_field("digest", "%s", release->digest);
    output_field("build", "%s", release->build);
    output_field("commit", "%s", release->git_commit);
    output_field("image", "%s", app->image_digest);
    if (app->files) output_field("files", "%s", app->files->digest);
    output_field("runs", "%s", app->shell);
    output_words("runs", app->argv);
    output_field("port", "%u", app->port);
    output_fields("env", app->env);
    if (app->container->egress) egress_print_policy(app->container->egress);
    output_words("authors", release->authors);
    for (const struct bothy_approval *const *each = release->approvals; *each; each++)
        output_field("approved", "by %s at %s%s%s", (*each)->principal, time_text((*each)->time_us).text,
                     (*each)->comment[0] ? ": " : "", (*each)->comment);
    if (release->rollback_of[0]) output_field("rollback", "to %s, by %s", release->rollback_of, release->rollback_by);
    output_field("rollout", "%s", release->rollout_build);
    output_words("replicas", release->replicas);
    output_field("created", "%s", time_text(release->create_time_us).text);
    if (release->serve_time_us) output_field("served from", "%s", time_text(release->serve_time_us).text);
}

static int get(struct session *session, const struct args *args) {
    return session_show(session, ASK(session, bothy_release_get, args->words[0]), print_release);
}

const struct command release_get_command = { .name = "release get",
                                             .summary = "show a release, and what it runs",
                                             ONE_WORD("RELEASE"),
                                             .call = get,
                                             .audience = FOR_A_TENANT };
