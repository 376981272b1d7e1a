#include "common/base/mem.h"
#include "common/base/text.h"
#include "tools/cli/frame/complete.h"
#include "tools/cli/frame/help.h"
#include "tools/cli/frame/manual.h"
#include "tools/cli/frame/output.h"
#include "tools/cli/frame/parse.h"
#include "tools/cli/local/commands.h"
#include "tools/cli/remote/commands.h"
#include "tools/cli/remote/names.h"
#include "tools/cli/remote/session.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>

static int show_help(const struct args *args, struct err *err);
static int complete(const struct args *args, struct err *err);
static int write_manual(const struct args *args, struct err *err);

static int show_version(const struct args *args, struct err *err) {
    args->json ? output_json(json_pack("{ss}", "version", BOTHY_VERSION)) : output_line("bothy " BOTHY_VERSION);
    return 0;
}

static int show_script(const struct args *args, struct err *err) {
    const char *script = complete_script(args->words[0]);
    if (!script)
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "there is no completion for %.60s; choose bash, zsh or fish",
                       args->words[0]);
    args->json ? output_json(json_pack("{ss}", "script", script)) : (void)fputs(script, stdout);
    return 0;
}

static const struct command *const own_commands[] = {
    &api_command,
    &mcp_command,
    &(const struct command){
        .name = "completion",
        .summary = "print the script by which a shell completes bothy's words",
        .details = "  source <(bothy completion bash)\n\nSHELL is bash, zsh or fish. The package installs all three.\n",
        ONE_WORD("SHELL"),
        .run = show_script },
    &(const struct command){ .name = "complete",
                             .summary = "list what the last word may become",
                             .takes_argv = true,
                             .hidden = true,
                             .run = complete },
    &(const struct command){
        .name = "manual", .summary = "write the man pages", ONE_WORD("DIR"), .hidden = true, .run = write_manual },
    &(const struct command){ .name = "help",
                             .words = "[COMMAND]",
                             .summary = "list the commands, or explain one",
                             .words_max = SIZE_MAX,
                             .run = show_help },
    &(const struct command){ .name = "version", .summary = "print bothy's version", .run = show_version },
    NULL,
};

static const struct section sections[] = {
    { "Sandboxes and workspaces", workspace_commands },
    { "Commands in a workspace", process_commands },
    { "URLs, ports and ssh", network_commands },
    { "Egress and secrets", egress_commands },
    { "Files, snapshots and volumes", storage_commands },
    { "Images, builds and releases", build_commands },
    { "Tasks and their review", task_commands },
    { "Projects, people and keys", access_commands },
    { "History", history_commands },
    { "Usage, budgets and billing", billing_commands },
    { "For the operator", operator_commands },
    { "The cluster on this machine", local_commands },
    { "About bothy", own_commands },
    { 0 },
};

static int show_help(const struct args *args, struct err *err) {
    scoped(drop_mem) char *name = output_join(args->words, " ");
    return help_print(sections, name, args->json, err);
}

static const struct command **all_commands(void) {
    const struct command **all = NULL;
    size_t count = 0;
    for (const struct section *section = sections; section->title; section++) {
        for (const struct command *const *command = section->commands; *command; command++) {
            all = mem_resize(all, count + 2, sizeof *all);
            all[count++] = *command;
            all[count] = NULL;
        }
    }
    return all;
}

static int complete(const struct args *args, struct err *err) {
    scoped(drop_mem) const struct command **commands = all_commands();
    scoped(buf_free) struct buf lines = { 0 };
    const struct command *command;
    const char *const *typed = args->argv;
    while (typed[1]) typed++;
    scoped(drop_mem) char *kind = complete_words(commands, args->argv, &command, &lines);
    if (kind) names_offer(command, kind, *typed, &lines);
    output_text(buf_cstr(&lines), lines.len);
    return 0;
}

static int write_manual(const struct args *args, struct err *err) {
    return manual_write(sections, args->words[0], err);
}

/* Otherwise the next file or socket would take a closed one's number, and get what is printed. Writes to a
 * closed stdout must still fail. */
static void fill_standard_descriptors(void) {
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", fd == STDOUT_FILENO ? O_RDONLY : O_RDWR) != fd)
            _exit(EXIT_BOTHY_FAILED);
}

static bool reader_has_gone(int fd) {
    struct pollfd output = { .fd = fd };
    return poll(&output, 1, 0) > 0;
}

static int report(const struct err *err, bool json) {
    /* As in `bothy exec dev -- yes | head`: end as quietly as a local command would. */
    if (err->reason == ERR_CANCELED && (reader_has_gone(STDOUT_FILENO) || reader_has_gone(STDERR_FILENO)))
        return 128 + SIGPIPE;
    output_error(err, json);
    return err->reason == ERR_COMMAND_NOT_EXECUTABLE ? 126
           : err->reason == ERR_COMMAND_NOT_FOUND    ? 127
                                                     : EXIT_BOTHY_FAILED;
}

int main(int argc, char **argv) {
    fill_standard_descriptors();
    mem_keep_freed(4 * MIB);
    scoped(drop_mem) const struct command **commands = all_commands();
    scoped(args_free) struct args args = { 0 };
    struct err err;
    int status = args_parse(commands, (const char *const *)argv + (argc > 0), &args, &err);
    if (status == 0)
        status = args.help           ? help_print(sections, args.group, args.json, &err)
                 : args.command->run ? args.command->run(&args, &err)
                                     : session_run(&args, &err);
    int cause = fflush(stdout) == 0 ? 0 : errno;
    if (status >= 0 && ferror(stdout)) status = err_set(&err, ERR_INTERNAL, cause, "cannot write to stdout");
    return status < 0 ? report(&err, args.json) : status;
}
