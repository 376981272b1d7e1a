/* `bothy admin tenant`, and `bothy quota`. */
#include "common/base/clock.h"
#include "tools/cli/remote/commands.h"
#include "tools/cli/remote/quota.h"
#include "tools/cli/remote/session.h"
#include "tools/cli/remote/values.h"

#define ANSWER_BYTES_MAX 128

static void print_created(const void *result) {
    const struct bothy_tenant *tenant = result;
    output_line("%s", tenant->key ? tenant->key->secret : tenant->name);
    if (!tenant->created)
        output_note("bothy: the tenant %s was there already, and is %s", tenant->name, tenant->state);
    else if (tenant->key)
        output_note("bothy: that is the key of the new tenant %s", tenant->name);
}

static int create(struct session *session, const struct args *args) {
    struct bothy_quota quota = { 0 };
    int given = quota_from_args(args, &quota, session->err);
    if (given < 0) return -1;
    struct bothy_tenant_options options = { .size = sizeof options,
                                            .name = args->words[0],
                                            .external_id = args_value(args, "external-id", NULL),
                                            .quota = given ? &quota : NULL,
                                            .create_key = args_flag(args, "key") };
    if (!options.name && !options.external_id)
        return err_set(session->err, ERR_INVALID_ARGUMENT, 0,
                       "a tenant needs a name; give NAME, or --external-id to have one made up");
    return session_show(session, ASK(session, bothy_tenant_create, &options), print_created);
}

const struct command tenant_create_command = {
    .name = "admin tenant create",
    .words = "[NAME]",
    .summary = "add a tenant, with its quota and its first key",
    .details = "  bothy admin tenant create acme --external-id cus_42 --workspaces 10 --memory 16G --key\n\n"
               "Prints its name, or with --key only the key. Repeated, it prints the same. Without NAME, one is\n"
               "made up. A quota that is not given is unlimited.\n",
    .options =
        (const struct command_option[]){
            { "external-id", "TEXT", "what your own product calls this customer", 0 },
            { "key", NULL, "also make an API key for its admin, and print that", 0 },
            QUOTA_OPTIONS,
            { 0 },
        },
    .words_max = 1,
    .call = create,
    .audience = FOR_THE_OPERATOR,
};

static void print_quota(const void *tenant) { quota_print(tenant); }

static void print_tenant(const void *result) {
    const struct bothy_tenant *tenant = result;
    output_field("name", "%s", tenant->name);
    output_field("external id", "%s", tenant->external_id);
    output_field("state", "%s", tenant->state);
    output_field("message", "%s", tenant->state_message);
    output_field("created", "%s", time_text(tenant->create_time_us).text);
    putchar('\n');
    quota_print(tenant);
}

static int get(struct session *session, const struct args *args) {
    return session_show(session, ASK(session, bothy_tenant_get, args->words[0]), print_tenant);
}

const struct command tenant_get_command = {
    .name = "admin tenant get",
    .summary = "show a tenant, its quota and how much of it is used",
    ONE_WORD("NAME"),
    .call = get,
    .audience = FOR_THE_OPERATOR,
};

static int own_quota(struct session *session, const struct args *args) {
    return session_show(session, ASK(session, bothy_tenant_get, NULL), print_quota);
}

const struct command quota_command = {
    .name = "quota",
    .summary = "show your tenant's quota, and how much of it is used",
    .details = "CPU, memory and disk are the limits of its workspaces and running sandboxes, added up.\n",
    .call = own_quota,
    .audience = FOR_A_TENANT,
};

static void add_row(struct table *table, const void *item) {
    const struct bothy_tenant *tenant = item;
    table_add(table, "%s", tenant->name);
    table_add(table, "%s", tenant->state);
    table_add(table, "%s", share_text(count_text, tenant->used->workspaces, tenant->quota->workspaces).text);
    table_add(table, "%s", share_text(cores_text, tenant->used->cpu_millicores, tenant->quota->cpu_millicores).text);
    table_add(table, "%s", share_text(text_size, tenant->used->memory_bytes, tenant->quota->memory_bytes).text);
    table_add(table, "%s", age_text(tenant->create_time_us, clock_wall_us()).text);
    table_add(table, "%s", tenant->external_id);
}

static int ls(struct session *session, const struct args *args) {
    struct bothy_tenant_filter filter = { .size = sizeof filter, .external_id = args_value(args, "external-id", NULL) };
    return session_list(session, ASK(session, bothy_tenant_list, &filter),
                        "NAME STATE WORKSPACES CPU MEMORY AGE EXTERNAL_ID", add_row);
}

const struct command tenant_ls_command = {
    .name = "admin tenant ls",
    .summary = "list the tenants",
    .options = (const struct command_option[]){ { "external-id", "TEXT", "only the tenant with this one", 0 }, { 0 } },
    .call = ls,
    .audience = FOR_THE_OPERATOR,
};

static int update(struct session *session, const struct args *args) {
    const struct bothy_tenant *tenant = ASK(session, bothy_tenant_get, args->words[0]);
    if (!tenant) return -1;
    struct bothy_quota quota = *tenant->quota;
    int given = quota_from_args(args, &quota, session->err);
    if (given < 0) return -1;
    if (given == 0)
        return err_set(session->err, ERR_INVALID_ARGUMENT, 0,
                       "there is nothing to change; give a quota, such as --workspaces 20");
    return session_show(session, ASK(session, bothy_tenant_update, tenant->name, &quota), print_quota);
}

const struct command tenant_update_command = {
    .name = "admin tenant update",
    .summary = "change parts of a tenant's quota",
    .details = "Those that are not given stay, and `unlimited` lifts one. What the tenant has already is kept, even\n"
               "above the new quota.\n",
    .options = (const struct command_option[]){ QUOTA_OPTIONS, { 0 } },
    ONE_WORD("NAME"),
    .call = update,
    .audience = FOR_THE_OPERATOR,
};

static int suspend(struct session *session, const struct args *args) {
    struct bothy_suspension options = { sizeof options, args_value(args, "message", NULL),
                                        args_flag(args, "over-budget") };
    const struct bothy_tenant *tenant = ASK(session, bothy_tenant_suspend, args->words[0], &options);
    if (tenant) warn_of_edges(tenant->unconfirmed_edges);
    return session_show(session, tenant, NULL);
}

const struct command tenant_suspend_command = {
    .name = "admin tenant suspend",
    .summary = "refuse a tenant's tokens and routes, and stop its workspaces",
    .details = "Its open calls end too. Nothing is deleted.\n",
    .options =
        (const struct command_option[]){
            { "message", "TEXT", "why: it shows in the tenant's events and its workspaces' state", 0 },
            { "over-budget", NULL, "tell it, and its routes' visitors, that it is over budget", 0 },
            { 0 },
        },
    ONE_WORD("NAME"),
    .call = suspend,
    .audience = FOR_THE_OPERATOR,
};

static int resume(struct session *session, const struct args *args) {
    return session_show(session, ASK(session, bothy_tenant_resume, args->words[0]), NULL);
}

const struct command tenant_resume_command = {
    .name = "admin tenant resume",
    .summary = "undo a suspension, and start the workspaces again",
    ONE_WORD("NAME"),
    .call = resume,
    .audience = FOR_THE_OPERATOR,
};

static int confirm(struct session *session, const char *name) {
    const struct bothy_tenant *tenant = ASK(session, bothy_tenant_get, name);
    if (!tenant) return -1;
    if (!isatty(STDIN_FILENO))
        return err_set(session->err, ERR_FAILED_PRECONDITION, 0,
                       "deleting %s cannot be undone, and there is no terminal to ask at; add --yes", name);
    output_note("This deletes %s for good, with its keys and its %u workspace%s. To go on, type its name:", name,
                tenant->used->workspaces, tenant->used->workspaces == 1 ? "" : "s");
    char answer[ANSWER_BYTES_MAX];
    if (fgets(answer, sizeof answer, stdin)) {
        answer[strcspn(answer, "\n")] = '\0';
        if (text_equal(answer, name)) return 0;
    }
    return err_set(session->err, ERR_ABORTED, 0, "that is not the tenant's name, so nothing was deleted");
}

static int rm(struct session *session, const struct args *args) {
    if (!args_flag(args, "yes") && confirm(session, args->words[0]) < 0) return -1;
    return session_revoked(session, ASK(session, bothy_tenant_delete, args->words[0]));
}

const struct command tenant_rm_command = {
    .name = "admin tenant rm",
    .summary = "delete a tenant, with its workspaces, files and keys",
    .details = "Its usage and audit entries stay, and its name is never given out again.\n",
    .options = (const struct command_option[]){ { "yes", NULL, "do not ask first", 'y' }, { 0 } },
    ONE_WORD("NAME"),
    .call = rm,
    .audience = FOR_THE_OPERATOR,
};
