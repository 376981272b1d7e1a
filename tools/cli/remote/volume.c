/* `bothy volume`. */
#include "common/base/clock.h"
#include "tools/cli/remote/commands.h"
#include "tools/cli/remote/container.h"
#include "tools/cli/remote/session.h"
#include "tools/cli/remote/storage.h"

static struct bothy_volume_filter filter_from_args(const struct args *args) {
    return (struct bothy_volume_filter){ sizeof(struct bothy_volume_filter), args_value(args, "project", NULL) };
}

static const char *kind_of(const struct bothy_volume *volume) { return volume->cache ? "cache" : "volume"; }

static void print_created(const void *result) {
    const struct bothy_volume *volume = result;
    output_line("%s", volume->name);
    if (!volume->created) output_note("bothy: that %s was there already", kind_of(volume));
}

static int create(struct session *session, const struct args *args) {
    scoped(drop_mem) const char **labels = args_values(args, "label");
    struct bothy_volume_options options = { .size = sizeof options,
                                            .project = args_value(args, "project", NULL),
                                            .labels = labels,
                                            .cache = args_flag(args, "cache") };
    if (refuse_empty_words(args, session->err) < 0 ||
        size_from_args(args, "size", &options.size_bytes, session->err) < 0)
        return -1;
    return session_show(session, ASK(session, bothy_volume_create, args->words[0], &options), print_created);
}

const struct command volume_create_command = {
    .name = "volume create",
    .summary = "make a directory that outlives workspaces",
    .details = "One workspace or sandbox has a volume read-write, or many have it read-only. Many may write a cache\n"
               "at once. Mount either with --volume or --cache of `bothy create` and `bothy run`.\n",
    .options =
        (const struct command_option[]){
            { "size", "SIZE", "what it may hold (default 4G)", 0 },
            { "cache", NULL, "make a cache, which is emptied when it is full and unused", 0 },
            PROJECT_OPTION,
            LABEL_OPTION,
            { 0 },
        },
    ONE_WORD("VOLUME"),
    .call = create,
    .audience = FOR_A_TENANT,
};

static void add_row(struct table *table, const void *item) {
    const struct bothy_volume *volume = item;
    scoped(buf_free) struct buf users = { 0 };
    for (size_t i = 0; volume->users[i]; i++) buf_printf(&users, "%s%s", i ? "," : "", volume->users[i]->workspace);
    table_add(table, "%s", volume->tenant);
    table_add(table, "%s", volume->name);
    table_add(table, "%s", kind_of(volume));
    table_add(table, "%s", volume->project);
    table_add(table, "%s", text_size(volume->used_bytes).text);
    table_add(table, "%s", text_size(volume->size_bytes).text);
    table_add(table, "%s", volume->node);
    table_add(table, "%s", age_text(volume->create_time_us, clock_wall_us()).text);
    table_add(table, "%s", buf_cstr(&users));
}

static int ls(struct session *session, const struct args *args) {
    struct bothy_volume_filter filter = filter_from_args(args);
    return session_list(session, ASK(session, bothy_volume_list, &filter),
                        "TENANT NAME KIND PROJECT USED SIZE NODE AGE WORKSPACES", add_row);
}

const struct command volume_ls_command = {
    .name = "volume ls",
    .summary = "list the volumes and caches",
    .options = (const struct command_option[]){ ONLY_PROJECT_OPTION, { 0 } },
    .call = ls,
    .audience = FOR_ANY_TENANT,
};

static void print_volume(const void *result) {
    const struct bothy_volume *volume = result;
    output_field("name", "%s", volume->name);
    output_field("id", "%s", volume->id);
    output_field("kind", "%s", kind_of(volume));
    output_field("tenant", "%s", volume->tenant);
    output_field("project", "%s", volume->project);
    output_field("used", "%s of %s", text_size(volume->used_bytes).text, text_size(volume->size_bytes).text);
    output_field("node", "%s", volume->node);
    storage_print(volume->storage);
    output_field("created", "%s", time_text(volume->create_time_us).text);
    for (const char *const *pair = volume->labels; *pair; pair++) output_field("label", "%s", *pair);
    for (const struct bothy_volume_user *const *user = volume->users; *user; user++)
        output_field("mounted", "%s:%s%s", (*user)->workspace, (*user)->path, (*user)->read_only ? ":ro" : "");
}

static int get(struct session *session, const struct args *args) {
    struct bothy_volume_filter filter = filter_from_args(args);
    return session_show(session, ASK(session, bothy_volume_get, args->words[0], &filter), print_volume);
}

const struct command volume_get_command = {
    .name = "volume get",
    .summary = "show a volume, and the workspaces that have it",
    .options = (const struct command_option[]){ PROJECT_OPTION, { 0 } },
    ONE_WORD("VOLUME"),
    .call = get,
    .audience = FOR_A_TENANT,
};

static int attach(struct session *session, const struct args *args) {
    scoped(drop_mem) struct bothy_mount *mount = mount_parse(args->words[1], args_flag(args, "cache"), session->err);
    return mount ? session_done(session, bothy_volume_attach(session->client, args->words[0], mount, &session->error))
                 : -1;
}

const struct command volume_attach_command = {
    .name = "volume attach",
    .summary = "mount a volume in a workspace",
    .details = "  bothy volume attach dev data:/data:ro\n\nIn any state of the workspace. No process is ended.\n",
    .options =
        (const struct command_option[]){ { "cache", NULL, "VOLUME is a cache, which is made if it is new", 0 }, { 0 } },
    TWO_WORDS("NAME VOLUME:PATH[:ro]"),
    .call = attach,
    .audience = FOR_A_TENANT,
};

static int detach(struct session *session, const struct args *args) {
    return session_done(session, bothy_volume_detach(session->client, args->words[0], args->words[1], &session->error));
}

const struct command volume_detach_command = {
    .name = "volume detach",
    .summary = "take a volume or cache out of a workspace",
    .details = "It fails while a process there has one of its files open.\n",
    TWO_WORDS("NAME VOLUME"),
    .call = detach,
    .audience = FOR_A_TENANT,
};

static int rm_one(struct session *session, const struct args *args, const char *volume) {
    struct bothy_volume_filter filter = filter_from_args(args);
    return session_check(session, bothy_volume_delete(session->client, volume, &filter, &session->error));
}

static int rm(struct session *session, const struct args *args) {
    return session_each(session, args, args->words, ERR_VOLUME_NOT_FOUND, rm_one) ?: session_done(session, 0);
}

const struct command volume_rm_command = {
    .name = "volume rm",
    .words = "VOLUME...",
    .summary = "delete volumes or caches, with their files",
    .details = "It fails while a workspace has one.\n",
    .options = (const struct command_option[]){ PROJECT_OPTION, { 0 } },
    .words_min = 1,
    .words_max = SIZE_MAX,
    .call = rm,
    .audience = FOR_A_TENANT,
};
