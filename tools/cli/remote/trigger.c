/* `bothy trigger`. */
#include "tools/cli/remote/commands.h"
#include "tools/cli/remote/follow.h"

static void print_created(const void *result) {
    const struct bothy_trigger *trigger = result;
    output_field("url", "%s", trigger->url);
    output_field("secret", "%s", trigger->secret);
}

static int create(struct session *session, const struct args *args) {
    struct bothy_build_source source = { .size = sizeof source,
                                         .git_url = args->words[1],
                                         .git_ref = args_value(args, "branch", NULL),
                                         .git_secret = args_value(args, "git-secret", NULL),
                                         .directory = args_value(args, "dir", NULL) };
    struct bothy_trigger_options options = { sizeof options, project_from_args(args), args_value(args, "file", NULL),
                                             args_value(args, "to", NULL) };
    return session_show(session, ASK(session, bothy_trigger_create, args->words[0], &source, &options), print_created);
}

const struct command trigger_create_command = {
    .name = "trigger create",
    .summary = "build each push to a repository's branch",
    .details = "Prints a URL and a secret, for a webhook at the git host. The secret cannot be read again.\n",
    OPTIONS({ "branch", "NAME", "the branch (default main)", 0 }, GIT_OPTIONS,
            { "file", "PATH", "the pipeline's path in the source (default bothy.yaml)", 'f' },
            { "to", "ENVIRONMENT", "promote each build that succeeds", 0 }, PROJECT_OPTION),
    TWO_WORDS("NAME REPOSITORY"),
    .call = create,
    .audience = FOR_A_TENANT,
};

static void add_row(struct table *table, const void *item) {
    const struct bothy_trigger *trigger = item;
    const char *cells[] = { trigger->name,        trigger->project, trigger->source->git_url, trigger->source->git_ref,
                            trigger->environment, trigger->url };
    for (size_t i = 0; i < COUNT_OF(cells); i++) table_add(table, "%s", cells[i][0] ? cells[i] : "-");
}

static int ls(struct session *session, const struct args *args) {
    return session_list(session, ASK(session, bothy_trigger_list, project_from_args(args)),
                        "NAME PROJECT REPOSITORY BRANCH TO URL", add_row);
}

const struct command trigger_ls_command = { .name = "trigger ls",
                                            .summary = "list the triggers",
                                            OPTIONS(ONLY_PROJECT_OPTION),
                                            .call = ls,
                                            .audience = FOR_A_TENANT };

static int rm(struct session *session, const struct args *args) {
    return session_done(
        session, bothy_trigger_delete(session->client, project_from_args(args), args->words[0], &session->error));
}

const struct command trigger_rm_command = { .name = "trigger rm",
                                            .summary = "delete a trigger",
                                            OPTIONS(PROJECT_OPTION),
                                            ONE_WORD("NAME"),
                                            .call = rm,
                                            .audience = FOR_A_TENANT };
