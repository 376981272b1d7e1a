/* `bothy build`. */
#include "common/base/clock.h"
#include "tools/cli/remote/commands.h"
#include "tools/cli/remote/follow.h"
#include "tools/cli/remote/transfer.h"

#include <errno.h>
#include <sys/stat.h>

#define ONE_BUILD ONE_WORD("BUILD"), .audience = FOR_A_TENANT

static int create(struct session *session, const struct args *args) {
    struct bothy_build_options options = { sizeof options, project_from_args(args), args_value(args, "file", NULL),
                                           .no_cache = args_flag(args, "no-cache") };
    struct bothy_build_source source;
    if (duration_from_args(args, "timeout", &options.timeout_ms, session->err) < 0 ||
        duration_from_args(args, "keep", &options.retention_ms, session->err) < 0 ||
        source_from_args(session, args, NULL, &source) < 0)
        return -1;
    return follow_and_show(session, args, ASK(session, bothy_build_create, &source, &options), NULL);
}

static const struct command_option create_options[] = {
    { "file", "PATH", "the pipeline's path in the source (default bothy.yaml)", 'f' },
    SOURCE_OPTIONS,
    NO_CACHE_OPTION,
    BUILD_TIMEOUT_OPTION,
    { "keep", "TIME", "keep it and its artifacts this long (default 30d)", 0 },
    PROJECT_OPTION,
    FOLLOW_OPTIONS,
    { 0 },
};

#define CREATE \
    .summary = "run the pipeline in bothy.yaml", .options = create_options, SOURCE_WORD, .call = create, \
    .audience = FOR_A_TENANT
#define CREATE_HELP "Prints the build's id.\n" SOURCE_HELP FOLLOW_HELP

const struct command build_command = {
    .name = "build",
    .details = CREATE_HELP
    "\nThis is short for `bothy build create`. The others are `bothy build ls`, `get`, `logs`, `cancel`, `retry`,\n"
    "`verify`, `provenance`, `download` and `rm`.\n",
    CREATE,
};
const struct command build_create_command = { .name = "build create", .details = CREATE_HELP, CREATE, .hidden = true };

static const char *subject_of(const struct bothy_build *build) {
    if (build->image[0]) return build->image;
    if (build->source && build->source->git_url[0]) return build->source->git_url;
    return build->source && build->source->workspace[0] ? build->source->workspace
           : build->environment[0]                      ? build->environment
                                                        : "-";
}

static void add_row(struct table *table, const void *item) {
    const struct bothy_build *build = item;
    table_add(table, "%s", build->id);
    table_add(table, "%s", build->project);
    table_add(table, "%s", build->verifies ? "verify" : build->kind);
    table_add(table, "%s", build->state);
    table_add(table, "%s", age_text(build->create_time_us, clock_wall_us()).text);
    table_add(table, "%s", took_text(build->create_time_us, build->end_time_us).text);
    table_add_list(table, build->authors);
    table_add(table, "%s", subject_of(build));
}

static int ls(struct session *session, const struct args *args) {
    return session_list(session, ASK(session, bothy_build_list, project_from_args(args)),
                        "ID PROJECT KIND STATE AGE TOOK AUTHORS OF", add_row);
}

const struct command build_ls_command = { .name = "build ls",
                                          .summary = "list the builds, newest first",
                                          OPTIONS(ONLY_PROJECT_OPTION),
                                          .call = ls,
                                          .audience = FOR_A_TENANT };

static void print_differences(const struct bothy_build *build) {
    for (const struct bothy_difference *const *each = build->differences; *each; each++)
        output_field("differs", "%s of %s (%s)", (*each)->path, (*each)->step, (*each)->reason);
}

static void print_build(const void *result) {
    const struct bothy_build *build = result;
    output_field("id", "%s", build->id);
    output_field("project", "%s", build->project);
    output_field("kind", "%s", build->kind);
    output_field("state", "%s%s%s", build->state, build->state_message[0] ? ": " : "", build->state_message);
    output_words("authors", build->authors);
    output_field("trigger", "%s", build->trigger);
    output_field(build->verifies ? "verifies" : "retries", "%s", build->origin_build);
    if (build->source) output_field("repository", "%s", build->source->git_url);
    if (build->source) output_field("workspace", "%s", build->source->workspace);
    output_field("commit", "%s", build->git_commit);
    output_field("source", "%s", build->source_digest);
    output_field("image", "%s%s%s", build->image, build->image[0] && build->image_digest[0] ? " " : "",
                 build->image_digest);
    output_field("release", "%s", build->release);
    output_field("created", "%s", time_text(build->create_time_us).text);
    if (build->expire_time_us) output_field("kept until", "%s", time_text(build->expire_time_us).text);
    for (const struct bothy_step *const *each = build->steps; *each; each++) {
        const struct bothy_step *step = *each;
        output_field("step", "%s: %s, %s%s%s", step->name, step_state(step),
                     took_text(step->start_time_us, step->end_time_us).text, step->message[0] ? ": " : "",
                     step->message);
        output_words("  hosts", step->hosts);
        for (const struct bothy_artifact *const *artifact = step->artifacts; *artifact; artifact++)
            output_field("  artifact", "%s%s %s %s", (*artifact)->path, (*artifact)->directory ? "/" : "",
                         (*artifact)->digest, text_size((*artifact)->size_bytes).text);
    }
    print_differences(build);
}

static int get(struct session *session, const struct args *args) {
    return session_show(session, ASK(session, bothy_build_get, args->words[0]), print_build);
}

const struct command build_get_command = {
    .name = "build get", .summary = "show a build, its steps and their artifacts", ONE_BUILD, .call = get
};

static const struct bothy_step *find_step(const struct bothy_build *build, const char *name, struct err *err) {
    for (const struct bothy_step *const *step = build->steps; *step; step++)
        if (text_equal((*step)->name, name)) return *step;
    err_set(err, ERR_NOT_FOUND, 0, "the build has no step \"%.80s\"; `bothy build get %s` lists them", name, build->id);
    return NULL;
}

static int logs(struct session *session, const struct args *args) {
    bool follow = args_flag(args, "follow");
    const struct bothy_build *build = follow_logs(session, args->words[0], stdout, args->words[1], !follow);
    if (!build || (args->words[1] && !find_step(build, args->words[1], session->err))) return -1;
    return follow ? build_status(build) : 0;
}

const struct command build_logs_command = {
    .name = "build logs",
    .words = "BUILD [STEP]",
    .summary = "print what a build's steps have written",
    OPTIONS({ "follow", NULL, "go on until it ends; the status is then 1 if it has failed", 'f' }),
    .words_min = 1,
    .words_max = 2,
    .call = logs,
    .audience = FOR_A_TENANT,
};

static int cancel(struct session *session, const struct args *args) {
    return session_show(session, ASK(session, bothy_build_cancel, args->words[0]), NULL);
}

const struct command build_cancel_command = {
    .name = "build cancel", .summary = "end a build", ONE_BUILD, .call = cancel
};

static int retry(struct session *session, const struct args *args) {
    struct bothy_retry_options options = { sizeof options, args_flag(args, "no-cache") };
    return follow_and_show(session, args, ASK(session, bothy_build_retry, args->words[0], &options), NULL);
}

const struct command build_retry_command = {
    .name = "build retry",
    .summary = "build the same files again",
    .details = "Prints the new build's id. The steps that succeeded are not run again.\n" FOLLOW_HELP,
    OPTIONS(NO_CACHE_OPTION, FOLLOW_OPTIONS),
    ONE_BUILD,
    .call = retry,
};

static void print_verdict(const void *result) {
    const struct bothy_build *build = result;
    if (!build->end_time_us)
        output_line("%s", build->id);
    else if (!build_status(build))
        output_line("every artifact of %s came out the same", build->origin_build);
    print_differences(build);
}

static int verify(struct session *session, const struct args *args) {
    const struct bothy_build *build = follow_build(session, args, ASK(session, bothy_build_verify, args->words[0]));
    return build ? session_show(session, build, print_verdict) ?: build_status(build) : -1;
}

const struct command build_verify_command = {
    .name = "build verify",
    .summary = "build again without the cache, and name the files that differ",
    .details = FOLLOW_HELP,
    OPTIONS(FOLLOW_OPTIONS),
    ONE_BUILD,
    .call = verify,
};

static void print_statement(const void *provenance) {
    const char *statement = ((const struct bothy_provenance *)provenance)->statement;
    output_text(statement, strlen(statement));
    output_text("\n", 1);
}

static int provenance(struct session *session, const struct args *args) {
    return session_show(session, ASK(session, bothy_build_get_provenance, args->words[0]), print_statement);
}

const struct command build_provenance_command = { .name = "build provenance",
                                                  .summary =
                                                      "print where its artifacts came from, as an in-toto statement",
                                                  ONE_BUILD,
                                                  .call = provenance };

static const struct bothy_artifact *find_artifact(const struct bothy_build *build, const char *step_name,
                                                  const char *path, struct err *err) {
    const struct bothy_artifact *found = NULL;
    if (step_name && !find_step(build, step_name, err)) return NULL;
    for (const struct bothy_step *const *step = build->steps; *step; step++) {
        for (const struct bothy_artifact *const *each = (*step)->artifacts;
             *each && (!step_name || text_equal((*step)->name, step_name)); each++) {
            const char *rest = text_after(path, (*each)->path);
            if (!rest || rest[strspn(rest, "/")]) continue;
            if (found && !text_equal(found->digest, (*each)->digest))
                return err_set(err, ERR_INVALID_ARGUMENT, 0, "several steps made %.200s; choose one with --step", path),
                       NULL;
            found = *each;
        }
    }
    if (!found)
        err_set(err, ERR_NOT_FOUND, 0, "there is no artifact %.200s; `bothy build get %s` lists them", path, build->id);
    return found;
}

static int download(struct session *session, const struct args *args) {
    const struct bothy_build *build = ASK(session, bothy_build_get, args->words[0]);
    const struct bothy_artifact *artifact =
        build ? find_artifact(build, args_value(args, "step", NULL), args->words[1], session->err) : NULL;
    struct bothy_sink sink;
    if (!artifact || transfer_archive_out(session, args, &sink) < 0 ||
        transfer_end(session, ASK(session, bothy_blob_read, artifact->digest, &sink), NULL) < 0)
        return -1;
    mode_t mask = umask(0);
    umask(mask);
    if (!sink.path || chmod(sink.path, (artifact->executable ? 0777 : 0666) & ~mask) == 0) return 0;
    return err_set(session->err, ERR_INTERNAL, errno, "cannot set the mode of %.200s", sink.path);
}

const struct command build_download_command = {
    .name = "build download",
    .summary = "fetch an artifact",
    .details = "  bothy build download BUILD dist | tar x\n\nA directory comes as a tar file of what it holds.\n",
    OPTIONS(OUTPUT_OPTION, { "step", "STEP", "the step that made it, if several have one with that path", 0 }),
    TWO_WORDS("BUILD PATH"),
    .call = download,
    .audience = FOR_A_TENANT,
};

static int rm_one(struct session *session, const struct args *args, const char *build) {
    return session_check(session, bothy_build_delete(session->client, build, &session->error));
}

static int rm(struct session *session, const struct args *args) {
    return session_each(session, args, args->words, ERR_BUILD_NOT_FOUND, rm_one) ?: session_done(session, 0);
}

const struct command build_rm_command = {
    .name = "build rm",
    .words = "BUILD...",
    .summary = "delete builds that have ended, and that no release needs",
    .words_min = 1,
    .words_max = SIZE_MAX,
    .call = rm,
    .audience = FOR_A_TENANT,
};
