/* `bothy admin node`. */
#include "tools/cli/frame/invitation.h"
#include "tools/cli/remote/commands.h"
#include "tools/cli/remote/session.h"
#include "tools/cli/remote/values.h"
#include <unistd.h>

static const char *standing_of(const struct bothy_node *node) {
    return node->drained      ? ",drained"
           : node->draining   ? ",draining"
           : node->cordoned   ? ",cordoned"
           : node->refusal[0] ? ",refusing"
                              : "";
}

static void add_row(struct table *table, const void *item) {
    const struct bothy_node *node = item;
    table_add(table, "%s", node->name);
    table_add(table, "%s%s", node->state, standing_of(node));
    table_add(table, "%s", cores_text(node->cpu_millicores).text);
    table_add(table, "%s", cores_text(node->cpu_reserved_millicores).text);
    table_add(table, "%s", text_size(node->memory_bytes).text);
    table_add(table, "%s", text_size(node->memory_reserved_bytes).text);
    table_add(table, "%u", node->workspace_count);
    table_add(table, "%u", node->sandbox_count);
    table_add_list(table, node->images);
}

static int ls(struct session *session, const struct args *args) {
    return session_list(session, ASK(session, bothy_node_list),
                        "NAME STATE CPU CPU_RESERVED MEMORY MEMORY_RESERVED WORKSPACES SANDBOXES IMAGES", add_row);
}

const struct command node_ls_command = {
    .name = "admin node ls",
    .summary = "list the nodes, and what is placed on them",
    .call = ls,
    .audience = FOR_THE_OPERATOR,
};

#define ONE_NODE ONE_WORD("NODE"), .audience = FOR_THE_OPERATOR
#define DEDICATE_OPTION \
    { "dedicate-to", "TENANT", "run only this tenant's work there, and its work only on such nodes", 0 }
#define DRAIN_LOOK_MS 500

static void print_node(const void *result) {
    const struct bothy_node *node = result;
    output_field("name", "%s", node->name);
    output_field("state", "%s%s", node->state, standing_of(node));
    output_field("refusal", "%s", node->refusal);
    output_field("dedicated to", "%s", node->tenant);
    output_field("cpu", "%s reserved of %s", cores_text(node->cpu_reserved_millicores).text,
                 cores_text(node->cpu_millicores).text);
    output_field("memory", "%s reserved of %s", text_size(node->memory_reserved_bytes).text,
                 text_size(node->memory_bytes).text);
    output_field("holds", "%u workspaces, %u sandboxes, %u volumes", node->workspace_count, node->sandbox_count,
                 node->volume_count);
    output_field("version", "%s", node->version);
    output_field("public key", "%s", node->public_key);
    for (const char *const *image = node->images; *image; image++) output_field("image", "%s", *image);
    for (const char *const *pair = node->labels; *pair; pair++) output_field("label", "%s", *pair);
}

static int get_node(struct session *session, const struct args *args) {
    return session_show(session, ASK(session, bothy_node_get, args->words[0]), print_node);
}

const struct command node_get_command = {
    .name = "admin node get",
    .summary = "show a node",
    ONE_NODE,
    .call = get_node,
};

static int cordon_node(struct session *session, const struct args *args) {
    return session_show(session, ASK(session, bothy_node_cordon, args->words[0]), NULL);
}

const struct command node_cordon_command = {
    .name = "admin node cordon",
    .summary = "place nothing new on a node",
    .details = "Forks of its workspaces and users of its volumes still go there.\n",
    ONE_NODE,
    .call = cordon_node,
};

static int uncordon_node(struct session *session, const struct args *args) {
    return session_show(session, ASK(session, bothy_node_uncordon, args->words[0]), NULL);
}

const struct command node_uncordon_command = {
    .name = "admin node uncordon",
    .summary = "end a cordon or a drain",
    ONE_NODE,
    .call = uncordon_node,
};

static int rotate_node(struct session *session, const struct args *args) {
    return session_show(session, ASK(session, bothy_node_rotate_key, args->words[0]), NULL);
}

const struct command node_rotate_command = {
    .name = "admin node rotate",
    .summary = "replace a node's key",
    .details = "Returns when the old key is refused. Its workspaces keep running, and its sandboxes end.\n",
    ONE_NODE,
    .call = rotate_node,
};

static int revoke_node(struct session *session, const struct args *args) {
    return session_show(session, ASK(session, bothy_node_revoke, args->words[0]), NULL);
}

const struct command node_revoke_command = {
    .name = "admin node revoke",
    .summary = "refuse a node's key from now on",
    .details = "It counts as lost at once, so its workspaces restart elsewhere. An invitation lets it back in.\n",
    ONE_NODE,
    .call = revoke_node,
};

static int update(struct session *session, const struct args *args) {
    scoped(drop_mem) const char **labels = args_values(args, "label"), **removed = args_values(args, "unlabel");
    struct bothy_node_options options = { sizeof options, labels, args_value(args, "dedicate-to", NULL), removed,
                                          args_flag(args, "open-to-all") };
    return session_show(session, ASK(session, bothy_node_update, args->words[0], &options), print_node);
}

const struct command node_update_command = {
    .name = "admin node update",
    .summary = "change a node's labels, or whom it is dedicated to",
    .details = "It holds for what is placed from now on, and moves nothing.\n",
    .options = (const struct command_option[]){ LABEL_OPTION,
                                                { "unlabel", "KEY", "remove a label; may be repeated", 0 },
                                                DEDICATE_OPTION,
                                                { "open-to-all", NULL, "open it to every tenant again", 0 },
                                                { 0 } },
    ONE_NODE,
    .call = update,
};

static int drain(struct session *session, const struct args *args) {
    const struct bothy_node *node = ASK(session, bothy_node_drain, args->words[0]);
    if (!node || args_flag(args, "no-wait")) return session_show(session, node, NULL);
    for (uint32_t told_count = 0;; (void)usleep(DRAIN_LOOK_MS * 1000)) {
        if (!(node = bothy_node_get(session->client, args->words[0], &session->error))) return session_fail(session);
        if (node->drained || !node->draining) break;
        uint32_t count = node->workspace_count + node->sandbox_count + node->volume_count;
        if (count && count != told_count && !args->json)
            output_note("bothy: %u to go; `bothy admin explain %s` says what they wait for", count, node->name);
        told_count = count;
        bothy_free(node);
    }
    session_keep(session, node);
    return node->drained ? session_show(session, node, NULL)
                         : err_set(session->err, ERR_ABORTED, 0, "%s was uncordoned before it was empty", node->name);
}

const struct command node_drain_command = {
    .name = "admin node drain",
    .summary = "move everything off a node",
    .details = "Cordons it, and returns when it is empty. Workspaces move with their disks, snapshots, volumes and\n"
               "URLs; their services start again, and their other processes end. Sandboxes are left to finish.\n",
    .options = (const struct command_option[]){ { "no-wait", NULL, "return at once, and let it go on", 0 }, { 0 } },
    ONE_NODE,
    .call = drain,
};

static int invite(struct session *session, const struct args *args) {
    scoped(drop_mem) const char **labels = args_values(args, "label");
    struct bothy_node_options options = { sizeof options, labels, args_value(args, "dedicate-to", NULL) };
    if (duration_from_args(args, "ttl", &options.lifetime_ms, session->err) < 0) return -1;
    const struct bothy_invitation *invitation = ASK(session, bothy_node_invite, args->words[0], &options);
    scoped(drop_mem) char *word =
        invitation ? invitation_pack(bothy_get_settings(session->client), invitation->secret, session->err) : NULL;
    if (!word) return -1;
    if (args->json) {
        json_t *answer = result_json(invitation);
        json_object_set_new(answer, "invitation", json_string(word));
        output_json(answer);
    } else {
        output_note("bothy: run this as root on %s, before %s:", args->words[0],
                    time_text(invitation->expire_time_us).text);
        printf("bothy join %s\n", word);
    }
    return 0;
}

const struct command node_invite_command = {
    .name = "admin node invite",
    .summary = "print the command with which a machine joins as a node",
    .details = "It works once, and holds the cluster's URL, its authority's certificate and a secret.\n",
    .options =
        (const struct command_option[]){
            LABEL_OPTION, DEDICATE_OPTION, { "ttl", "TIME", "how long it is good for (default 1h)", 0 }, { 0 } },
    ONE_NODE,
    .call = invite,
};

static int rm(struct session *session, const struct args *args) {
    return session_done(session, bothy_node_delete(session->client, args->words[0], &session->error));
}

const struct command node_rm_command = {
    .name = "admin node rm",
    .summary = "revoke and forget a node that holds nothing",
    ONE_NODE,
    .call = rm,
};
