/* `bothy webhook` and `bothy admin webhook`. */
#include "tools/cli/remote/commands.h"
#include "tools/cli/remote/container.h"
#include "tools/cli/remote/session.h"

#include <inttypes.h>

static void print_secret(const void *webhook) { output_line("%s", ((const struct bothy_webhook *)webhook)->secret); }

static int create(struct session *session, const struct args *args) {
    scoped(drop_mem) const char **types = list_from_args(args, "type");
    return session_show(session, ASK(session, bothy_webhook_create, args->words[0], args->words[1], types),
                        print_secret);
}

static void add_row(struct table *table, const void *item) {
    const struct bothy_webhook *webhook = item;
    table_add(table, "%s", webhook->name);
    table_add(table, "%s", webhook->url);
    webhook->types[0] ? table_add_list(table, webhook->types) : table_add(table, "*");
    table_add(table, "%u", webhook->failure_count);
    table_add(table, "%" PRIu64, webhook->dropped_count);
    table_add(table, "%s", webhook->error[0] ? webhook->error : "-");
}

static int ls(struct session *session, const struct args *args) {
    return session_list(session, ASK(session, bothy_webhook_list), "NAME URL TYPES FAILURES DROPPED ERROR", add_row);
}

static int rm(struct session *session, const struct args *args) {
    return session_done(session, bothy_webhook_delete(session->client, args->words[0], &session->error));
}

static const struct command_option create_options[] = {
    { "type", "TYPE", "only events of this type, or of a family such as workspace.*; may be repeated", 0 },
    { 0 },
};

#define CREATE \
    TWO_WORDS("NAME URL"), .options = create_options, .call = create, \
        .details = "Prints the secret that signs its requests, which cannot be read again.\n"

const struct command webhook_create_command = {
    .name = "webhook create", .summary = "have events sent to a URL", CREATE, .audience = FOR_A_TENANT
};
const struct command webhook_ls_command = {
    .name = "webhook ls", .summary = "list the webhooks, and why any fails", .call = ls, .audience = FOR_A_TENANT
};
const struct command webhook_rm_command = {
    .name = "webhook rm", .summary = "delete a webhook", ONE_WORD("NAME"), .call = rm, .audience = FOR_A_TENANT
};

const struct command admin_webhook_create_command = { .name = "admin webhook create",
                                                      .summary = "have all tenants' and nodes' events sent to a URL",
                                                      CREATE,
                                                      .audience = FOR_THE_OPERATOR };
const struct command admin_webhook_ls_command = {
    .name = "admin webhook ls", .summary = "list the operator's webhooks", .call = ls, .audience = FOR_THE_OPERATOR
};
const struct command admin_webhook_rm_command = { .name = "admin webhook rm",
                                                  .summary = "delete one of them",
                                                  ONE_WORD("NAME"),
                                                  .call = rm,
                                                  .audience = FOR_THE_OPERATOR };
