#include "tools/cli/local/cluster/enrol.h"

#include "common/base/clock.h"
#include "common/base/fs.h"
#include "common/base/mem.h"
#include "tools/cli/frame/output.h"
#include "tools/cli/local/cluster/programs.h"

#define READY_S 60
#define POLL_US 20000
#define TENANT "default"

static void drop_client(struct bothy **client) { bothy_close(*client); }

static bool is_ready(const struct bothy_node_list *nodes, const char *name) {
    for (size_t i = 0; i < nodes->count; i++)
        if (text_equal(nodes->items[i]->name, name)) return text_equal(nodes->items[i]->state, "ready");
    return false;
}

static int require_nodes(struct bothy *client, const struct cluster_settings *settings, struct err *err) {
    struct bothy_error error;
    const struct bothy_node_list *nodes = bothy_node_list(client, &error);
    if (!nodes && error.code == CODE_UNAUTHENTICATED)
        return err_set(err, ERR_UNAUTHENTICATED, 0,
                       "the scheduler does not know the token in " OPERATOR_TOKEN_FILE
                       "; remove `operator_token_sha256` from config/scheduler.yaml, and run `bothy up --restart`");
    if (!nodes) return err_from_sdk(err, &error);
    struct programs programs = programs_of(settings);
    int rc = 0;
    for (const struct program *program = programs.items; program < programs.items + programs.count; program++)
        if (program->kind == PROGRAM_NODELET && !is_ready(nodes, program->node))
            rc = err_set(err, ERR_UNAVAILABLE, 0, "node %s is not ready; see %s", program->node, program->log);
    bothy_free(nodes);
    return rc;
}

static int renew_token(struct bothy *client, bool have_one, struct err *err) {
    struct bothy_error error;
    if (have_one) {
        const char *answer = bothy_call_json(client, "WorkspaceService/List", "{\"pageSize\":1}", &error);
        bothy_free(answer);
        if (answer) return 0;
        if (error.code != CODE_UNAUTHENTICATED) return err_from_sdk(err, &error);
    }
    const struct bothy_tenant *tenant =
        bothy_tenant_create(client, BOTHY_OPTIONS(bothy_tenant_options, .name = TENANT), &error);
    if (!tenant && error.code != CODE_ALREADY_EXISTS) return err_from_sdk(err, &error);
    bothy_free(tenant);
    const struct bothy_token *token =
        bothy_token_create(client, BOTHY_OPTIONS(bothy_token_options, .tenant = TENANT, .name = "bothy up"), &error);
    if (!token) return err_from_sdk(err, &error);
    int rc = cluster_write_secret(TENANT_TOKEN_FILE, token->secret, err);
    bothy_free(token);
    return rc;
}

/* An operator may suspend, limit or delete any tenant, and the cluster must still start for the others. */
static int ensure_token(struct bothy *client, bool have_one, struct err *err) {
    if (renew_token(client, have_one, err) == 0) return 0;
    enum err_code code = err_code(err->reason);
    if (code != CODE_PERMISSION_DENIED && code != CODE_NOT_FOUND && err->reason != ERR_RATE_LIMITED) return -1;
    output_note("BOTHY_TOKEN, which is for tenant `" TENANT "`, is refused: %s", err->text);
    return 0;
}

int enrol(const struct cluster_settings *settings, struct err *err) {
    scoped(drop_mem) char *admin_token = fs_read_line(OPERATOR_TOKEN_FILE, err);
    if (!admin_token) return -1;
    scoped(drop_mem) char *token = fs_read_line(TENANT_TOKEN_FILE, err);
    bool have_token = token && token[0];
    struct short_text url = cluster_url(settings);
    struct bothy_error error;
    /* All four are given, so that nothing comes from the environment or from a profile. */
    scoped(drop_client) struct bothy *client =
        bothy_open(BOTHY_OPTIONS(bothy_settings, .url = url.text, .token = have_token ? token : admin_token,
                                 .admin_token = admin_token, .ca_file = CA_FILE, .timeout_ms = READY_S * 1000),
                   &error);
    if (!client) return err_from_sdk(err, &error);
    uint64_t deadline_ms = clock_monotonic_ms() + READY_S * (uint64_t)1000;
    while (require_nodes(client, settings, err) < 0 || ensure_token(client, have_token, err) < 0) {
        if (err_code(err->reason) != CODE_UNAVAILABLE || clock_monotonic_ms() >= deadline_ms) return -1;
        (void)usleep(POLL_US);
    }
    return 0;
}
