/* `bothy cp`, and the `bothy file` commands that move content. */
#include "tools/cli/remote/commands.h"
#include "tools/cli/remote/session.h"
#include "tools/cli/remote/transfer.h"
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
    transfer_begin(session);
    return transfer_end(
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
    .options = (const struct command_option[]){ USER_OPTION, { 0 } },
    .words_min = 2,
    .words_max = 2,
    .call = cp,
    .audience = FOR_A_TENANT,
};

static int cat(struct session *session, const struct args *args) {
    struct bothy_file_options options = file_options_from_args(args);
    if (offset_from_args(args, "offset", &options.offset_bytes, session->err) < 0 ||
        size_from_args(args, "length", &options.length_bytes, session->err) < 0)
        return -1;
    struct bothy_sink sink = transfer_sink(args);
    if (sink.path || !isatty(STDOUT_FILENO)) transfer_begin(session);
    return transfer_end(session,
                        ASK(session, bothy_file_read, args->words[0], args->words[1], &options,
                            args->json && !sink.path ? NULL : &sink),
                        NULL);
}

const struct command file_cat_command = {
    .name = "file cat",
    .summary = "print a file, or a range of it",
    .details = PATH_HELP "With --json and no --output, up to 8 MiB of content is in the answer.\n",
    .options =
        (const struct command_option[]){
            { "offset", "SIZE", "start so many bytes in", 0 },
            { "length", "SIZE", "at most so many bytes (default all the rest)", 0 },
            OUTPUT_OPTION,
            USER_OPTION,
            { 0 },
        },
    TWO_WORDS("NAME PATH"),
    .call = cat,
    .audience = FOR_A_TENANT,
};

static int write_file(struct session *session, const struct args *args) {
    struct bothy_file_options options = file_options_from_args(args);
    options.append = args_flag(args, "append");
    options.exclusive = args_flag(args, "no-clobber");
    if (mode_from_args(args, &options.mode, session->err) < 0) return -1;
    struct bothy_source source = transfer_source(args);
    if (source.path || !isatty(STDIN_FILENO)) transfer_begin(session);
    return transfer_end(session, ASK(session, bothy_file_write, args->words[0], args->words[1], &options, &source),
                        NULL);
}

const struct command file_write_command = {
    .name = "file write",
    .summary = "write stdin to a file, whole or not at all",
    .details = "  echo 'DEBUG=1' | bothy file write dev app/.env --mode 600\n\n" PATH_HELP
               "Missing parent directories are made.\n",
    .options =
        (const struct command_option[]){
            INPUT_OPTION,
            { "mode", "OCTAL", "its permissions (default those of the file that it replaces, or 644)", 'm' },
            { "append", NULL, "add to its end, in place; a failure may leave a part", 'a' },
            NO_CLOBBER_OPTION,
            USER_OPTION,
            { 0 },
        },
    TWO_WORDS("NAME PATH"),
    .call = write_file,
    .audience = FOR_A_TENANT,
};

static int tar(struct session *session, const struct args *args) {
    struct bothy_file_options options = file_options_from_args(args);
    options.gzip = args_flag(args, "gzip");
    struct bothy_sink sink;
    if (refuse_empty_words(args, session->err) < 0 || transfer_archive_out(session, args, &sink) < 0) return -1;
    return transfer_end(
        session, ASK(session, bothy_file_download_tar, args->words[0], args->words[1] ?: ".", &options, &sink), NULL);
}

const struct command file_tar_command = {
    .name = "file tar",
    .words = "NAME [PATH]",
    .summary = "fetch a file or tree as a tar archive",
    .details = "  bothy file tar dev app -z -o app.tar.gz\n\n" PATH_HELP
               "Its last component is the archive's top. If that is `.`, as by default, the archive holds the\n"
               "directory's contents.\n",
    .options =
        (const struct command_option[]){ OUTPUT_OPTION, { "gzip", NULL, "compress it", 'z' }, USER_OPTION, { 0 } },
    .words_min = 1,
    .words_max = 2,
    .call = tar,
    .audience = FOR_A_TENANT,
};

static int untar(struct session *session, const struct args *args) {
    struct bothy_file_options options = file_options_from_args(args);
    struct bothy_source source;
    if (refuse_empty_words(args, session->err) < 0 || transfer_archive_in(session, args, &source) < 0) return -1;
    return transfer_end(session, ASK(session, bothy_file_upload_tar, args->words[0], args->words[1], &options, &source),
                        NULL);
}

const struct command file_untar_command = {
    .name = "file untar",
    .words = "NAME [PATH]",
    .summary = "unpack a tar archive into a directory",
    .details = "  git archive HEAD | bothy file untar dev app\n\n" PATH_HELP
               "The directory is made if it is missing, and nothing lands outside it. The archive may be gzipped.\n",
    .options = (const struct command_option[]){ INPUT_OPTION, USER_OPTION, { 0 } },
    .words_min = 1,
    .words_max = 2,
    .call = untar,
    .audience = FOR_A_TENANT,
};
