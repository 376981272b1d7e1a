/* `bothy start`, `stop`, `sleep`, `save` and `rm`. */
#include "tools/cli/remote/commands.h"
#include "tools/cli/remote/session.h"
#include "tools/cli/remote/values.h"

#define EACH_WORKSPACE .words = "NAME...", .words_min = 1, .words_max = SIZE_MAX, .audience = FOR_A_TENANT

static int each(struct session *session, const struct args *args, word_fn *act) {
    return session_each(session, args, args->words, ERR_WORKSPACE_NOT_FOUND, act);
}

static int start_one(struct session *session, const struct args *args, const char *name) {
    return session_show(session, ASK(session, bothy_workspace_start, name), NULL);
}

static int start(struct session *session, const struct args *args) { return each(session, args, start_one); }

const struct command start_command = {
    .name = "start",
    .summary = "start or wake workspaces",
    .details = "Returns when each is running, with its services started. A command, a file call or an HTTP request\n"
               "does the same by itself, except after `bothy stop --stay-stopped`.\n",
    EACH_WORKSPACE,
    .call = start,
};

static int stop_one(struct session *session, const struct args *args, const char *name) {
    struct bothy_stop_options options = { .size = sizeof options, .stay_stopped = args_flag(args, "stay-stopped") };
    if (duration_from_args(args, "grace", &options.grace_period_ms, session->err) < 0) return -1;
    return session_show(session, ASK(session, bothy_workspace_stop, name, &options), NULL);
}

static int stop(struct session *session, const struct args *args) { return each(session, args, stop_one); }

const struct command stop_command = {
    .name = "stop",
    .summary = "end workspaces' processes, and keep their disks",
    .details = "The whole root is kept, with what was installed, and so is the commands' output.\n",
    .options =
        (const struct command_option[]){
            { "grace", "TIME", "from SIGTERM to SIGKILL (default 5s)", 0 },
            { "stay-stopped", NULL, "let nothing but `bothy start` start it again", 0 },
            { 0 },
        },
    EACH_WORKSPACE,
    .call = stop,
};

static int sleep_one(struct session *session, const struct args *args, const char *name) {
    return session_show(session, ASK(session, bothy_workspace_sleep, name), NULL);
}

static int put_to_sleep(struct session *session, const struct args *args) { return each(session, args, sleep_one); }

const struct command sleep_command = {
    .name = "sleep",
    .summary = "freeze workspaces until something wakes them",
    .details = "Their processes and memory are kept. A command, a file call or an HTTP request wakes one.\n",
    EACH_WORKSPACE,
    .call = put_to_sleep,
};

static int save_one(struct session *session, const struct args *args, const char *name) {
    return session_show(session, ASK(session, bothy_workspace_save, name), NULL);
}

static int save(struct session *session, const struct args *args) { return each(session, args, save_one); }

const struct command save_command = {
    .name = "save",
    .summary = "put workspaces' disks and volumes in the store now",
    .details = "Returns when losing the node would lose nothing that was written before. That also happens by itself\n"
               "at each stop, and each minute.\n",
    EACH_WORKSPACE,
    .call = save,
};

static int rm_one(struct session *session, const struct args *args, const char *name) {
    return session_check(session, bothy_workspace_delete(session->client, name, &session->error));
}

static int rm(struct session *session, const struct args *args) {
    return each(session, args, rm_one) ?: session_done(session, 0);
}

const struct command rm_command = {
    .name = "rm",
    .summary = "delete workspaces, with their files, snapshots and routes",
    .details = "Their processes are ended. Their usage stays on record, and their volumes stay.\n",
    EACH_WORKSPACE,
    .call = rm,
};
