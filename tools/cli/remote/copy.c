/* `bothy cp`. */
#include "tools/cli/remote/commands.h"
#include "tools/cli/remote/session.h"
#include "tools/cli/remote/values.h"

static int cp(struct session *session, const struct args *args) {
    bool uploading = remote_path(args->words[1]) != NULL;
    const char *there = args->words[uploading], *here = args->words[!uploading], *remote = remote_path(there);
    if (!remote)
        return err_set(session->err, ERR_INVALID_ARGUMENT, 0,
                       "neither path is in a workspace; write one of them as NAME:PATH");
    if (remote_path(here))
        return err_set(session->err, ERR_INVALID_ARGUMENT, 0,
                       "both paths are in workspaces; copy through this machine, or start a local path with ./");
    scoped(drop_mem) char *workspace = mem_copy(there, (size_t)(remote - 1 - there));
    struct bothy_copy copy = { .size = sizeof copy,
                               .workspace = workspace,
                               .local = here,
                               .remote = remote,
                               .user = args_value(args, "user", NULL) };
    return session_show(
        session, uploading ? ASK(session, bothy_file_upload, &copy) : ASK(session, bothy_file_download, &copy), NULL);
}

const struct command cp_command = {
    .name = "cp",
    .words = "SOURCE DESTINATION",
    .summary = "copy a file or directory into or out of a workspace",
    .details = "  bothy cp ./app dev:          becomes /workspace/app\n"
               "  bothy cp dev:app/dist .      becomes ./dist\n\n"
               "One of the two is NAME:PATH, where a relative PATH starts in /workspace. As with cp -r, the copy\n"
               "goes inside DESTINATION if that is a directory, and takes its name otherwise.\n",
    .options =
        (const struct command_option[]){
            { "user", "USER", "who reads or writes in the workspace (default `user`)", 'u' },
            { 0 },
        },
    .words_min = 2,
    .words_max = 2,
    .call = cp,
    .audience = FOR_A_TENANT,
};
