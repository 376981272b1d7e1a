/* `bothy admin node`. */
#include "tools/cli/remote/commands.h"
#include "tools/cli/remote/session.h"
#include "tools/cli/remote/values.h"

static void add_row(struct table *table, const void *item) {
    const struct bothy_node *node = item;
    table_add(table, "%s", node->name);
    table_add(table, "%s", node->state);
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
