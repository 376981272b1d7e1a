/* `bothy snapshot`, `restore` and `diff`. */
#include "tools/cli/remote/snapshot.h"
#include "common/base/clock.h"
#include "tools/cli/remote/commands.h"
#include "tools/cli/remote/transfer.h"
#include "tools/cli/remote/values.h"

/* clang-format off */
#define NEW_SNAPSHOT_OPTIONS \
    { "keep", NULL, "exempt it from the workspace's retention", 0 }, \
    { "replace", NULL, "if the name is taken, delete that snapshot once this one is made", 0 }, \
    LABEL_OPTION
/* clang-format on */
#define ONE_SNAPSHOT .words = "NAME [SNAP]", .words_min = 1, .words_max = 2, .audience = FOR_A_TENANT
#define CREATE_HELP \
    "Prints its name, which without SNAP is its id. A running workspace goes on running. The snapshot\n" \
    "holds the whole root, and no volume or memory.\n"

static void print_name(const void *snapshot) { output_line("%s", ((const struct bothy_snapshot *)snapshot)->name); }

static struct bothy_snapshot_options options_from_args(const struct args *args, const char *const *labels) {
    return (struct bothy_snapshot_options){ sizeof(struct bothy_snapshot_options), labels, args_flag(args, "keep"),
                                            args_flag(args, "replace") };
}

static int create(struct session *session, const struct args *args) {
    scoped(drop_mem) const char **labels = args_values(args, "label");
    struct bothy_snapshot_options options = options_from_args(args, labels);
    options.store_later = args_flag(args, "store-later");
    if (refuse_empty_words(args, session->err) < 0) return -1;
    return session_show(session, ASK(session, bothy_snapshot_create, args->words[0], args->words[1], &options),
                        print_name);
}

static const struct command_option create_options[] = {
    NEW_SNAPSHOT_OPTIONS,
    { "store-later", NULL, "return as soon as its node has it, rather than once it is in the store", 0 },
    { 0 }
};

const struct command snapshot_command = {
    .name = "snapshot",
    .summary = "save a workspace's disk as it is now",
    .details = CREATE_HELP
    "\nThis is short for `bothy snapshot create`. The others are `bothy snapshot ls`, `rm`, `export` and\n"
    "`import`; for a workspace that has one of those names, write the long form.\n",
    .options = create_options,
    ONE_SNAPSHOT,
    .call = create,
};

const struct command snapshot_create_command = {
    .name = "snapshot create",
    .summary = "save a workspace's disk as it is now",
    .details = CREATE_HELP,
    .options = create_options,
    ONE_SNAPSHOT,
    .call = create,
};

static void add_row(struct table *table, const void *item) {
    const struct bothy_snapshot *snapshot = item;
    table_add(table, "%s", snapshot->name);
    table_add(table, "%s", snapshot->id);
    table_add(table, "%s", time_text(snapshot->create_time_us).text);
    table_add(table, "%s", snapshot->keep ? "kept" : expiry_text(snapshot->expire_time_us, clock_wall_us()).text);
    table_add(table, "%s", text_size(snapshot->size_bytes).text);
    table_add(table, "%s", snapshot->stored ? "yes" : "no");
    table_add_list(table, snapshot->labels);
}

static int ls(struct session *session, const struct args *args) {
    return session_list(session, ASK(session, bothy_snapshot_list, args->words[0]),
                        "NAME ID CREATED EXPIRES SIZE STORED LABELS", add_row);
}

const struct command snapshot_ls_command = {
    .name = "snapshot ls",
    .summary = "list a workspace's snapshots, oldest first",
    .details = "SIZE is all that one holds, much of which it may share with the disk and with the others.\n",
    ONE_WORD("NAME"),
    .call = ls,
    .audience = FOR_A_TENANT,
};

static int rm_one(struct session *session, const struct args *args, const char *snapshot) {
    return session_check(session, bothy_snapshot_delete(session->client, args->words[0], snapshot, &session->error));
}

static int rm(struct session *session, const struct args *args) {
    return session_each(session, args, args->words + 1, ERR_SNAPSHOT_NOT_FOUND, rm_one) ?: session_done(session, 0);
}

const struct command snapshot_rm_command = {
    .name = "snapshot rm",
    .words = "NAME SNAP...",
    .summary = "delete snapshots",
    .words_min = 2,
    .words_max = SIZE_MAX,
    .call = rm,
    .audience = FOR_A_TENANT,
};

static int export(struct session *session, const struct args *args) {
    struct bothy_sink sink;
    if (refuse_empty_words(args, session->err) < 0 || transfer_archive_out(session, args, &sink) < 0) return -1;
    return transfer_end(session, ASK(session, bothy_snapshot_export, args->words[0], args->words[1], &sink), NULL);
}

const struct command snapshot_export_command = {
    .name = "snapshot export",
    .summary = "fetch a snapshot as an archive",
    .details = "  bothy snapshot export dev clean -o clean.tar.zst\n\n"
               "Without SNAP, it is the disk as it is now. The archive holds what was written on top of the image.\n",
    .options = (const struct command_option[]){ OUTPUT_OPTION, { 0 } },
    ONE_SNAPSHOT,
    .call = export,
};

static int import(struct session *session, const struct args *args) {
    scoped(drop_mem) const char **labels = args_values(args, "label");
    struct bothy_snapshot_options options = options_from_args(args, labels);
    options.allow_other_image = args_flag(args, "allow-other-image");
    struct bothy_source source;
    if (refuse_empty_words(args, session->err) < 0 || transfer_archive_in(session, args, &source) < 0) return -1;
    return transfer_end(session, ASK(session, bothy_snapshot_import, args->words[0], args->words[1], &options, &source),
                        print_name);
}

const struct command snapshot_import_command = {
    .name = "snapshot import",
    .summary = "make a snapshot from an exported archive",
    .details = "  bothy snapshot import other clean -i clean.tar.zst && bothy restore other clean\n\n"
               "Prints its name, which without SNAP is its id. The workspace's own disk does not change.\n",
    .options =
        (const struct command_option[]){
            INPUT_OPTION,
            { "allow-other-image", NULL, "take an archive that was made on another image", 0 },
            NEW_SNAPSHOT_OPTIONS,
            { 0 },
        },
    ONE_SNAPSHOT,
    .call = import,
};

static int restore(struct session *session, const struct args *args) {
    return session_done(session,
                        bothy_snapshot_restore(session->client, args->words[0], args->words[1], &session->error));
}

const struct command restore_command = {
    .name = "restore",
    .summary = "put a workspace's disk back to a snapshot",
    .details = "Its processes are ended, and what was written since is lost unless another snapshot has it. Unless\n"
               "it was stopped, it is running again on return. Its routes and snapshots stay.\n",
    TWO_WORDS("NAME SNAP"),
    .call = restore,
    .audience = FOR_A_TENANT,
};

/* What a patch does not show. */
static void describe_change(const struct bothy_file_change *change, struct buf *notes) {
    const struct bothy_file_version *before = change->before, *after = change->after;
    if (change->no_patch_reason[0])
        buf_printf(notes, ", %s",
                   text_equal(change->no_patch_reason, "BINARY")     ? "binary"
                   : text_equal(change->no_patch_reason, "TOO_MANY") ? "no room for its patch"
                                                                     : "too big for a patch");
    if (!before || !after) return;
    if (!text_equal(before->type, after->type))
        buf_printf(notes, ", %s -> %s", before->type, after->type);
    else if (!text_equal(before->link_target, after->link_target))
        buf_printf(notes, ", target %s -> %s", before->link_target, after->link_target);
    if (before->mode != after->mode) buf_printf(notes, ", mode %o -> %o", before->mode, after->mode);
    if (before->uid != after->uid || before->gid != after->gid)
        buf_printf(notes, ", owner %u:%u -> %u:%u", before->uid, before->gid, after->uid, after->gid);
}

void print_file_change(const struct bothy_file_change *change, const char *note) {
    const struct bothy_file_version *version = change->after ?: change->before;
    const char *slash = version && text_equal(version->type, "directory") && !text_equal(change->path, "/") ? "/" : "";
    const char *letter = text_equal(change->type, "added") ? "A" : text_equal(change->type, "deleted") ? "D" : "M";
    scoped(buf_free) struct buf notes = { 0 };
    if (note) buf_printf(&notes, ", %s", note);
    describe_change(change, &notes);
    if (notes.len)
        output_line("%s %s%s (%s)", letter, change->path, slash, buf_cstr(&notes) + strlen(", "));
    else
        output_line("%s %s%s", letter, change->path, slash);
    output_text(change->patch, change->patch_size);
}

static void print_change(const void *change) { print_file_change(change, NULL); }

static int on_change(void *session, const struct bothy_file_change *change) {
    return session_item(session, change, print_change);
}

static int diff(struct session *session, const struct args *args) {
    struct bothy_diff_options options = { sizeof options, args_value(args, "to", NULL), args->words + 2,
                                          !args_flag(args, "brief") };
    if (refuse_empty_words(args, session->err) < 0) return -1;
    return session_check(session, bothy_snapshot_diff(session->client, args->words[0], args->words[1], &options,
                                                      on_change, session, &session->error));
}

const struct command diff_command = {
    .name = "diff",
    .words = "NAME SNAP [PATH]...",
    .summary = "show what has changed since a snapshot",
    .details = "A line for each file that was added (A), modified (M) or deleted (D), and after it a text file's\n"
               "patch. `patch -p1` applies the whole in the root. Without PATH, it covers the whole root.\n" PATH_HELP,
    .options =
        (const struct command_option[]){
            { "brief", NULL, "leave out the patches", 'q' },
            { "to", "SNAP", "compare with this snapshot (default the disk as it is now)", 0 },
            { 0 },
        },
    .words_min = 2,
    .words_max = SIZE_MAX,
    .call = diff,
    .audience = FOR_A_TENANT,
};
