/* `bothy admin explain`, `backup`, `restore` and `collect`. */
#include "common/base/clock.h"
#include "tools/cli/remote/commands.h"
#include "tools/cli/remote/transfer.h"
#include "tools/cli/remote/values.h"

#include <inttypes.h>

static void print_wait(const struct bothy_wait *wait) {
    const char *name = wait->name[0] ? wait->name : "with no name";
    if (wait->position)
        output_line("%s: a new %s %s (%s CPU, %s), number %u in the tenant's queue, for %s more", wait->tenant,
                    wait->kind, name, cores_text(wait->cpu_millicores).text, text_size(wait->memory_bytes).text,
                    wait->position, age_text(clock_wall_us(), wait->deadline_time_us).text);
    else
        output_line("%s: %s is to leave %s (%s)", wait->tenant, name, wait->node, wait->kind);
    output_line("  %s", wait->message);
    for (const char *const *pair = wait->node_reasons; *pair; pair++) {
        int len = (int)strcspn(*pair, "=");
        output_line("  %.*s %s", len, *pair, *pair + len + 1);
    }
}

static void print_explanation(const void *result) {
    const struct bothy_explanation *explanation = result;
    uint32_t count = 0;
    for (; explanation->waits[count]; count++) print_wait(explanation->waits[count]);
    if (!explanation->total_count) output_line("Nothing waits.");
    if (explanation->total_count > count)
        output_line("%u more wait; give a name to see one.", explanation->total_count - count);
}

static int explain(struct session *session, const struct args *args) {
    return session_show(session, ASK(session, bothy_cluster_explain, args->words[0]), print_explanation);
}

const struct command explain_command = {
    .name = "admin explain",
    .words = "[NAME]",
    .summary = "say what waits for a node, and why",
    .details = "That is requests in the queue, and workspaces and volumes whose node is lost or draining. NAME is\n"
               "that of one of them, or of a node.\n",
    .words_max = 1,
    .call = explain,
    .audience = FOR_THE_OPERATOR,
};

static int backup(struct session *session, const struct args *args) {
    struct bothy_sink sink;
    return transfer_archive_out(session, args, &sink) < 0
               ? -1
               : transfer_end(session, ASK(session, bothy_cluster_backup, &sink), NULL);
}

const struct command backup_command = {
    .name = "admin backup",
    .summary = "fetch the control state as one file",
    .details = "It holds tenants, tokens' hashes, sealed secrets, nodes, routes and what the store has of each\n"
               "workspace. Files and usage are in the store, and not in it.\n",
    .options = (const struct command_option[]){ OUTPUT_OPTION, { 0 } },
    .call = backup,
    .audience = FOR_THE_OPERATOR,
};

static void print_restoration(const void *result) {
    const struct bothy_restoration *restoration = result;
    output_line("Restored %" PRIu64 " records from the backup of %s; %" PRIu64 " were there already.",
                restoration->restored_count, time_text(restoration->backup_time_us).text, restoration->kept_count);
}

static int restore(struct session *session, const struct args *args) {
    struct bothy_source source;
    if (transfer_archive_in(session, args, &source) < 0) return -1;
    return transfer_end(session, ASK(session, bothy_cluster_restore, &source), print_restoration);
}

const struct command admin_restore_command = {
    .name = "admin restore",
    .summary = "put the control state back from a backup",
    .details = "It deletes nothing. Whatever was revoked or deleted since the backup comes back.\n",
    .options = (const struct command_option[]){ INPUT_OPTION, { 0 } },
    .call = restore,
    .audience = FOR_THE_OPERATOR,
};

static void print_collection(const void *result) {
    const struct bothy_collection *collection = result;
    output_field("not needed", "%s in %" PRIu64 " packs", text_size(collection->removed_bytes).text,
                 collection->removed_count);
    output_field("too young", "%s", text_size(collection->spared_bytes).text);
    output_field("needed", "%s", text_size(collection->needed_bytes).text);
}

static int collect(struct session *session, const struct args *args) {
    return session_show(session, ASK(session, bothy_cluster_collect, args_flag(args, "dry-run")), print_collection);
}

const struct command collect_command = {
    .name = "admin collect",
    .summary = "remove from the store what nothing needs",
    .details = "What is under a day old stays. The scheduler does this by itself every six hours.\n",
    .options = (const struct command_option[]){ { "dry-run", NULL, "only count", 0 }, { 0 } },
    .call = collect,
    .audience = FOR_THE_OPERATOR,
};
