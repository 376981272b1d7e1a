/* The `bothy file` commands that look at names or change them. */
#include "tools/cli/remote/commands.h"
#include "tools/cli/remote/session.h"
#include "tools/cli/remote/values.h"

#include <inttypes.h>

#define LS_HEADING "MODE OWNER GROUP BYTES MODIFIED NAME"
#define EACH_PATH .words = "NAME PATH...", .words_min = 2, .words_max = SIZE_MAX, .audience = FOR_A_TENANT

static void add_owner(struct table *table, const char *name, uint32_t id) {
    name[0] ? table_add(table, "%s", name) : table_add(table, "%u", id);
}

static void add_row(struct table *table, const void *item) {
    const struct bothy_file_info *info = item;
    table_add(table, "%s", mode_text(info->type, info->mode).text);
    add_owner(table, info->owner, info->uid);
    add_owner(table, info->group, info->gid);
    table_add(table, "%" PRIu64, info->size_bytes);
    table_add(table, "%s", time_text(info->modify_time_us).text);
    table_add(table, "%s%s%s", info->name, info->link_target[0] ? " -> " : "", info->link_target);
}

static int ls_one(struct session *session, const struct args *args, const struct bothy_file_options *options) {
    const struct bothy_file_info *info = ASK(session, bothy_file_stat, args->words[0], args->words[1], options);
    if (!info) return -1;
    if (!session->json) return session_list(session, &(struct bothy_file_list){ 1, &info }, LS_HEADING, add_row);
    json_auto_t *answer = result_json(info);
    output_json(json_pack("{s[O] ss}", "files", json_object_get(answer, "info"), "nextPageToken", ""));
    return 0;
}

static int ls(struct session *session, const struct args *args) {
    struct bothy_file_options options = file_options_from_args(args);
    if (refuse_empty_words(args, session->err) < 0) return -1;
    const struct bothy_file_list *list = ASK(session, bothy_file_list, args->words[0], args->words[1], &options);
    if (!list && session->err->reason == ERR_NOT_A_DIRECTORY) return ls_one(session, args, &options);
    return session_list(session, list, LS_HEADING, add_row);
}

const struct command file_ls_command = {
    .name = "file ls",
    .words = "NAME [PATH]",
    .summary = "list a directory, or one file",
    .details = PATH_HELP "A control character in a name shows as `?`; --json has the exact names.\n",
    .options = (const struct command_option[]){ USER_OPTION, { 0 } },
    .words_min = 1,
    .words_max = 2,
    .call = ls,
    .audience = FOR_A_TENANT,
};

static void print_info(const void *result) {
    const struct bothy_file_info *info = result;
    output_field("path", "%s", info->path);
    output_field("type", "%s", info->type);
    output_field("target", "%s", info->link_target);
    output_field("bytes", "%" PRIu64, info->size_bytes);
    output_field("mode", "%04o (%s)", info->mode, mode_text(info->type, info->mode).text);
    output_field("owner", "%u (%s)", info->uid, info->owner[0] ? info->owner : "no name");
    output_field("group", "%u (%s)", info->gid, info->group[0] ? info->group : "no name");
    output_field("modified", "%s", time_text(info->modify_time_us).text);
}

static int show(struct session *session, const struct args *args) {
    struct bothy_file_options options = file_options_from_args(args);
    options.follow_link = args_flag(args, "follow-link");
    if (refuse_empty_words(args, session->err) < 0) return -1;
    return session_show(session, ASK(session, bothy_file_stat, args->words[0], args->words[1], &options), print_info);
}

const struct command file_stat_command = {
    .name = "file stat",
    .summary = "show a file's type, size, mode and owner",
    .details = PATH_HELP,
    .options = (const struct command_option[]){ { "follow-link", NULL, "describe what a symbolic link points to", 'L' },
                                                USER_OPTION,
                                                { 0 } },
    TWO_WORDS("NAME PATH"),
    .call = show,
    .audience = FOR_A_TENANT,
};

static int each_path(struct session *session, const struct args *args, word_fn *act) {
    return refuse_empty_words(args, session->err) < 0
               ? -1
               : session_each(session, args, args->words + 1, ERR_FILE_NOT_FOUND, act);
}

static int make_one(struct session *session, const struct args *args, const char *path) {
    struct bothy_file_options options = file_options_from_args(args);
    if (mode_from_args(args, &options.mode, session->err) < 0) return -1;
    return session_show(session, ASK(session, bothy_file_make_directory, args->words[0], path, &options), NULL);
}

static int make_directories(struct session *session, const struct args *args) {
    return each_path(session, args, make_one);
}

const struct command file_mkdir_command = {
    .name = "file mkdir",
    .summary = "make directories, with their missing parents",
    .details = PATH_HELP "One that is there already is no error.\n",
    .options = (const struct command_option[]){ { "mode", "OCTAL", "its permissions (default 755)", 'm' },
                                                USER_OPTION,
                                                { 0 } },
    EACH_PATH,
    .call = make_directories,
};

static int mv(struct session *session, const struct args *args) {
    struct bothy_file_options options = file_options_from_args(args);
    options.exclusive = args_flag(args, "no-clobber");
    if (refuse_empty_words(args, session->err) < 0) return -1;
    return session_show(session,
                        ASK(session, bothy_file_move, args->words[0], args->words[1], args->words[2], &options), NULL);
}

const struct command file_mv_command = {
    .name = "file mv",
    .words = "NAME PATH NEW",
    .summary = "give a file or directory a new path",
    .details = PATH_HELP
    "NEW is the new path itself, never a directory to move into. It replaces a file, or a directory\nthat is empty.\n",
    .options = (const struct command_option[]){ NO_CLOBBER_OPTION, USER_OPTION, { 0 } },
    .words_min = 3,
    .words_max = 3,
    .call = mv,
    .audience = FOR_A_TENANT,
};

static int rm_one(struct session *session, const struct args *args, const char *path) {
    struct bothy_file_options options = file_options_from_args(args);
    options.recursive = args_flag(args, "recursive");
    options.missing_ok = args_flag(args, "force");
    return session_check(session, bothy_file_remove(session->client, args->words[0], path, &options, &session->error));
}

static int rm(struct session *session, const struct args *args) {
    return each_path(session, args, rm_one) ?: session_done(session, 0);
}

const struct command file_rm_command = {
    .name = "file rm",
    .summary = "remove files or directories",
    .details = PATH_HELP "A symbolic link is itself removed.\n",
    .options =
        (const struct command_option[]){
            { "recursive", NULL, "also directories that are not empty", 'r' },
            { "force", NULL, "succeed if it is not there", 'f' },
            USER_OPTION,
            { 0 },
        },
    EACH_PATH,
    .call = rm,
};
