/* `bothy image`. */
#include "common/base/clock.h"
#include "tools/cli/remote/commands.h"
#include "tools/cli/remote/follow.h"
#include "tools/cli/remote/transfer.h"

/* clang-format off */
#define PLATFORM_OPTION { "platform", "OS/ARCH", "which image of an index (default that of the cluster's machines)", 0 }
/* clang-format on */

static void print_made(const void *result) {
    const struct bothy_build *build = result;
    output_line("%s %s", build->image, build->image_digest);
}

static struct bothy_image_options options_from_args(const struct args *args) {
    return (struct bothy_image_options){ sizeof(struct bothy_image_options), project_from_args(args),
                                         args_value(args, "tag", NULL), args_value(args, "platform", NULL) };
}

static int pull(struct session *session, const struct args *args) {
    struct bothy_image_options options = options_from_args(args);
    return follow_and_show(session, args, ASK(session, bothy_image_pull, args->words[0], &options), print_made);
}

const struct command image_pull_command = {
    .name = "image pull",
    .summary = "fetch an image from a registry",
    .details = "  bothy image pull node:22-slim && bothy run --image node:22-slim node -v\n\n"
               "Prints its name and its digest. To sign in, give the project a secret for the registry:\n"
               "`bothy secret set login --host ghcr.io --basic-user NAME`.\n",
    OPTIONS({ "tag", "NAME", "its name here (default the reference)", 't' }, PLATFORM_OPTION, PROJECT_OPTION,
            FOLLOW_OPTIONS),
    ONE_WORD("REFERENCE"),
    .call = pull,
    .audience = FOR_A_TENANT,
};

static int import(struct session *session, const struct args *args) {
    struct bothy_image_options options = options_from_args(args);
    struct bothy_source source;
    if (transfer_archive_in(session, args, &source) < 0) return -1;
    const struct bothy_blob *blob = ASK(session, bothy_blob_create, &source);
    transfer_clear();
    return blob ? follow_and_show(session, args, ASK(session, bothy_image_import, blob->digest, &options), print_made)
                : -1;
}

const struct command image_import_command = {
    .name = "image import",
    .summary = "make an image from an OCI archive, or one of `docker save`",
    .details = "  docker save app:1 | bothy image import\n",
    OPTIONS(INPUT_OPTION, { "tag", "NAME", "its name here (default the one in the archive)", 't' }, PLATFORM_OPTION,
            PROJECT_OPTION, FOLLOW_OPTIONS),
    .call = import,
    .audience = FOR_A_TENANT,
};

static int capture(struct session *session, const struct args *args) {
    return follow_and_show(
        session, args,
        ASK(session, bothy_image_capture, args->words[0], args_value(args, "snapshot", NULL), args->words[1]),
        print_made);
}

const struct command image_capture_command = {
    .name = "image capture",
    .summary = "make an image of a workspace's disk",
    OPTIONS({ "snapshot", "SNAP", "as it was in this snapshot (default as it is now)", 0 }, FOLLOW_OPTIONS),
    TWO_WORDS("NAME IMAGE"),
    .call = capture,
    .audience = FOR_A_TENANT,
};

static int build(struct session *session, const struct args *args) {
    scoped(egress_free) struct bothy_egress_policy egress = { 0 };
    scoped(drop_mem) const char **values = args_values(args, "build-arg");
    struct bothy_container container = { 0 };
    struct bothy_dockerfile_options options = {
        sizeof options, args_value(args, "file", "Dockerfile"), args_value(args, "target", NULL), values,
        &container,     .no_cache = args_flag(args, "no-cache")
    };
    struct bothy_build_source source;
    if (!args_flag(args, "tag"))
        return err_set(session->err, ERR_INVALID_ARGUMENT, 0, "the image needs a name; give one with --tag");
    if (limits_from_args(args, &container, session->err) < 0 || egress_from_args(args, &egress, session->err) < 0 ||
        duration_from_args(args, "timeout", &options.timeout_ms, session->err) < 0 ||
        source_from_args(session, args, options.file, &source) < 0)
        return -1;
    container.size = sizeof container;
    container.project = project_from_args(args);
    container.egress = &egress;
    return follow_and_show(
        session, args, ASK(session, bothy_image_build, &source, args_value(args, "tag", NULL), &options), print_made);
}

#define NO_DEFAULT(text)

const struct command image_build_command = {
    .name = "image build",
    .summary = "make an image from a Dockerfile",
    .details = "  bothy image build --tag app:1 --allow npm .\n\n" SOURCE_HELP FOLLOW_HELP
               "The limits and the rules are for each RUN, which by default has 1 CPU, 2G of memory, 8G of disk and "
               "no\nnetwork.\n",
    OPTIONS({ "tag", "NAME", "the image's name", 't' },
            { "file", "PATH", "the Dockerfile's path in the source (default Dockerfile)", 'f' },
            { "build-arg", "KEY=VALUE", "the value of an ARG; may be repeated", 0 },
            { "target", "STAGE", "stop at this stage (default the last)", 0 }, SOURCE_OPTIONS,
            LIMIT_OPTIONS(NO_DEFAULT), EGRESS_OPTIONS, NO_CACHE_OPTION, BUILD_TIMEOUT_OPTION, PROJECT_OPTION,
            FOLLOW_OPTIONS),
    SOURCE_WORD,
    .call = build,
    .audience = FOR_A_TENANT,
};

static void add_row(struct table *table, const void *item) {
    const struct bothy_image *image = item;
    table_add(table, "%s", image->name);
    table_add(table, "%s", image->project[0] ? image->project : "(all)");
    table_add(table, "%s", digest_text(image->digest).text);
    table_add(table, "%s", image->project[0] ? text_size(image->size_bytes).text : "-");
    table_add(table, "%s", image->create_time_us ? age_text(image->create_time_us, clock_wall_us()).text : "-");
}

static int ls(struct session *session, const struct args *args) {
    return session_list(session, ASK(session, bothy_image_list, project_from_args(args)),
                        "NAME PROJECT DIGEST SIZE AGE", add_row);
}

const struct command image_ls_command = {
    .name = "image ls", .summary = "list the images", OPTIONS(ONLY_PROJECT_OPTION), .call = ls, .audience = FOR_A_TENANT
};

static void print_image(const void *result) {
    const struct bothy_image *image = result;
    output_field("name", "%s", image->name);
    output_field("project", "%s", image->project);
    output_field("digest", "%s", image->digest);
    output_field("origin", "%s", image->origin);
    output_field("origin digest", "%s", image->origin_digest);
    if (image->size_bytes) output_field("size", "%s", text_size(image->size_bytes).text);
    output_field("user", "%s", image->user);
    output_field("directory", "%s", image->workdir);
    output_words("entrypoint", image->entrypoint);
    output_words("cmd", image->cmd);
    output_words("ports", image->ports);
    output_fields("env", image->env);
    output_fields("label", image->labels);
    output_fields("layer", image->layer_digests);
}

static int get(struct session *session, const struct args *args) {
    return session_show(session, ASK(session, bothy_image_get, project_from_args(args), args->words[0]), print_image);
}

const struct command image_get_command = { .name = "image get",
                                           .summary = "show an image",
                                           OPTIONS(PROJECT_OPTION),
                                           ONE_WORD("IMAGE"),
                                           .call = get,
                                           .audience = FOR_A_TENANT };

static int tag(struct session *session, const struct args *args) {
    return session_show(session,
                        ASK(session, bothy_image_tag, project_from_args(args), args->words[0],
                            args_value(args, "to-project", NULL), args->words[1]),
                        NULL);
}

const struct command image_tag_command = {
    .name = "image tag",
    .summary = "give an image another name",
    OPTIONS(PROJECT_OPTION, { "to-project", "NAME", "where the new name is (default the same project)", 0 }),
    TWO_WORDS("IMAGE NEW-NAME"),
    .call = tag,
    .audience = FOR_A_TENANT,
};

static int rm_one(struct session *session, const struct args *args, const char *image) {
    return session_check(session, bothy_image_delete(session->client, project_from_args(args), image, &session->error));
}

static int rm(struct session *session, const struct args *args) {
    return session_each(session, args, args->words, ERR_IMAGE_NOT_FOUND, rm_one) ?: session_done(session, 0);
}

const struct command image_rm_command = {
    .name = "image rm",
    .words = "IMAGE...",
    .summary = "remove images' names",
    .details = "The layers stay while a workspace, a build or a release needs them.\n",
    OPTIONS(PROJECT_OPTION),
    .words_min = 1,
    .words_max = SIZE_MAX,
    .call = rm,
    .audience = FOR_A_TENANT,
};
