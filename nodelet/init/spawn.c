#include "nodelet/init/spawn.h"

#include "common/base/fs.h"
#include "common/base/mem.h"
#include "common/base/text.h"
#include "nodelet/init/child.h"
#include "nodelet/init/family.h"
#include "nodelet/init/user.h"
#include "proto/tree/path.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#define USUAL_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
#define USUAL_TERM "xterm-256color"
#define STACK_BYTES (256 * KIB)
#define SURVIVOR_ROUNDS_MAX 1000
#define SURVIVOR_PAUSE_US 5000

struct program {
    char **argv, **env;
    size_t env_count;
};

struct launch {
    const struct spawn_spec *spec;
    struct spawn_options options;
    const int *stdio;
    int report_fd;
    struct program program; /* The child makes it, in its parent's memory. */
};

static void program_free(struct program *program) {
    for (char **word = program->argv; word && *word; word++) free(*word);
    for (size_t i = 0; i < program->env_count; i++) free(program->env[i]);
    free(program->argv);
    free(program->env);
}

static void report(struct spawn_report message) {
    (void)fs_write_all(CHILD_KEPT_FD, slice_of(&message, sizeof message));
}

static const char *get_variable(const struct program *program, const char *name) {
    for (size_t i = 0; i < program->env_count; i++) {
        const char *rest = text_after(program->env[i], name);
        if (rest && *rest == '=') return rest + 1;
    }
    return NULL;
}

static void fill_program(struct program *program, const struct launch *launch, const struct user *user) {
    const struct spawn_spec *spec = launch->spec;
    const char *const usual[][2] = { { "HOME", user->home },
                                     { "USER", user->name },
                                     { "LOGNAME", user->name },
                                     { "PATH", USUAL_PATH },
                                     { "TERM", launch->options.on_terminal ? USUAL_TERM : "" } };
    program->argv = mem_alloc(spec->argc + 1, sizeof(char *));
    for (size_t i = 0; i < spec->argc; i++) program->argv[i] = text_to_os(spec->argv[i]);
    program->env = mem_alloc(spec->env_count + COUNT_OF(usual) + 1, sizeof(char *));
    for (size_t i = 0; i < spec->env_count; i++) {
        scoped(drop_mem) char *text = mem_printf("%s=%s", spec->env[i]->key, spec->env[i]->value);
        program->env[program->env_count++] = text_to_os(text);
    }
    for (size_t i = 0; i < COUNT_OF(usual); i++)
        if (*usual[i][1] && !get_variable(program, usual[i][0]))
            program->env[program->env_count++] = mem_printf("%s=%s", usual[i][0], usual[i][1]);
}

/* Why the exec of a path failed. */
static int explain(const char *path, int errnum, struct err *err) {
    struct stat status;
    bool exists = stat(path, &status) == 0;
    if (errnum == EAGAIN || errnum == ENOMEM) return child_fail(err, errnum, path);
    if (errnum == E2BIG)
        return err_set(err, ERR_TOO_BIG, 0,
                       "cannot run %.200s: its arguments or environment are too long; pass large data in a file", path);
    if (!exists && errnum != EACCES) return err_set(err, ERR_COMMAND_NOT_FOUND, errnum, "cannot run %.200s", path);
    const char *cause = !exists                   ? "this user may not enter its directory"
                        : S_ISDIR(status.st_mode) ? "it is a directory"
                        : errnum == EACCES        ? "this user may not execute it; try chmod +x"
                        : errnum == ENOENT
                            ? "the interpreter that it names is missing; install that, or fix its #! line"
                        : errnum == ENOEXEC ? "it is not a program for this machine; a script needs a #! line"
                                            : strerror(errnum);
    return err_set(err, ERR_COMMAND_NOT_EXECUTABLE, 0, "cannot run %.200s: %s", path, cause);
}

/* As a shell does: the first file that runs, or failing that the complaint about the first one found. */
static int exec_from_path(const struct program *program, struct err *err) {
    const char *name = program->argv[0], *search = get_variable(program, "PATH");
    scoped(drop_mem) char *directories = mem_strdup(search);
    bool found = false;
    for (char *rest = directories, *directory; (directory = strsep(&rest, ":"));) {
        scoped(drop_mem) char *path = tree_path_join(*directory ? directory : ".", name);
        struct stat status;
        if (stat(path, &status) < 0 || S_ISDIR(status.st_mode)) continue;
        (void)execve(path, program->argv, program->env);
        if (errno != EACCES) return explain(path, errno, err);
        if (!found) explain(path, EACCES, err);
        found = true;
    }
    if (found) return -1;
    return err_set(err, ERR_COMMAND_NOT_FOUND, 0, "cannot run %.200s: it is not in PATH (%.150s); %s", name, search,
                   strchr(name, ' ') ? "give each argument as a word of its own, or use sh -c"
                                     : "install it, or give its full path");
}

/* Not through the command's PATH, which is its own to change. */
static int exec_shell(const char *text, const struct program *program, struct err *err) {
    static const char *const shells[] = { "/bin/bash", "/usr/bin/bash", "/usr/local/bin/bash", "/bin/sh" };
    scoped(drop_mem) char *line = text_to_os(text);
    bool like_option = *line == '-' || *line == '+';
    for (size_t i = 0; i < COUNT_OF(shells); i++) {
        char *argv[] = { strrchr(shells[i], '/') + 1, "-c", like_option ? "--" : line, like_option ? line : NULL,
                         NULL };
        (void)execve(shells[i], argv, program->env);
        if (errno != ENOENT) return explain(shells[i], errno, err);
    }
    return err_set(err, ERR_COMMAND_NOT_FOUND, 0,
                   "cannot run a command line: there is no bash and no /bin/sh; install one, or give `argv`");
}

/* Returns only if it fails. */
static int become(struct launch *launch, struct err *err) {
    const struct spawn_spec *spec = launch->spec;
    struct program *program = &launch->program;
    child_offer_to_oom_killer();
    struct user user;
    if (user_resolve(spec->user, &user, err) < 0) return -1;
    if (launch->options.on_terminal) (void)!fchown(STDIN_FILENO, user.uid, (gid_t)-1);
    if (user_assume(&user, USER_FOR_GOOD, err) < 0) return -1;
    (void)prctl(PR_SET_DUMPABLE, 0); /* A change of user resets that for all who share the memory. */
    scoped(drop_mem) char *cwd = child_path(spec->cwd);
    if (chdir(cwd) < 0) return tree_path_fail(err, errno, "enter the working directory", cwd);
    fill_program(program, launch, &user);

    sigset_t none;
    (void)sigemptyset(&none);
    (void)sigprocmask(SIG_SETMASK, &none, NULL);
    if (spawn_uses_shell(spec)) return exec_shell(spec->shell, program, err);
    if (!strchr(program->argv[0], '/')) return exec_from_path(program, err);
    (void)execve(program->argv[0], program->argv, program->env);
    return explain(program->argv[0], errno, err);
}

static void lead_session(const struct launch *launch) {
    (void)setsid();
    if (launch->options.on_terminal) (void)ioctl(STDIN_FILENO, TIOCSCTTY, 0);
}

static bool keeper_leads(const struct launch *launch) {
    return launch->options.on_terminal && launch->options.with_keeper;
}

static int run_command(void *ctx) {
    struct launch *launch = ctx;
    if (!launch->options.with_keeper) child_arrange(launch->stdio, launch->report_fd);
    if (keeper_leads(launch)) {
        (void)setpgid(0, 0);
        (void)tcsetpgrp(STDIN_FILENO, getpid());
    } else {
        lead_session(launch);
    }
    struct spawn_report message = { .pid = getpid() };
    report(message);
    (void)become(launch, &message.err);
    report(message);
    _exit(1);
}

static const char *name_of(const struct spawn_spec *spec) { return spawn_uses_shell(spec) ? "a shell" : spec->argv[0]; }

/* The caller lends the child its memory, which saves a copy, and stands still until the exec. */
static pid_t start_command(struct launch *launch, struct err *err) {
    static _Alignas(64) char stack[STACK_BYTES];
    pid_t pid = clone(run_command, stack + sizeof stack, CLONE_VM | CLONE_VFORK | SIGCHLD, launch);
    return pid < 0 ? child_fail(err, errno, name_of(launch->spec)) : pid;
}

static void keep_until_exit(pid_t command) {
    for (siginfo_t child; waitid(P_ALL, 0, &child, WEXITED | WSTOPPED | WNOWAIT) == 0;) {
        bool stopped = child.si_code == CLD_STOPPED || child.si_code == CLD_TRAPPED;
        if (child.si_pid == command && !stopped) return;
        (void)waitid(P_PID, (id_t)child.si_pid, &(siginfo_t){ 0 }, (stopped ? WSTOPPED : WEXITED) | WNOHANG);
        /* Ctrl-Z, with no shell above the command to take it up again. */
        if (child.si_pid == command && child.si_status == SIGTSTP) (void)kill(-command, SIGCONT);
    }
}

/* Nothing is reaped meanwhile, so a fork loop runs dry. */
static void kill_survivors(pid_t command) {
    const struct family family = { .keeper = getpid(), .leader = command };
    for (int round = 0; round < SURVIVOR_ROUNDS_MAX && family_signal(family, SIGKILL).alive; round++)
        (void)usleep(SURVIVOR_PAUSE_US);
}

static _Noreturn void run_keeper(struct launch *launch) {
    sigset_t all;
    (void)sigfillset(&all);
    (void)sigprocmask(SIG_SETMASK, &all, NULL);
    (void)prctl(PR_SET_NAME, "bothy-keeper");
    (void)prctl(PR_SET_CHILD_SUBREAPER, 1);
    if (keeper_leads(launch)) lead_session(launch);

    struct spawn_report message = { 0 };
    pid_t command = start_command(launch, &message.err);
    if (command < 0) {
        report(message);
        _exit(1);
    }
    (void)close_range(keeper_leads(launch) ? STDOUT_FILENO : STDIN_FILENO, CHILD_KEPT_FD, 0);
    keep_until_exit(command);
    if (launch->options.leaves_nothing) kill_survivors(command);
    /* The end of a session's leader sends SIGHUP to whoever is in the foreground. */
    if (keeper_leads(launch)) (void)tcsetpgrp(STDIN_FILENO, getpid());
    _exit(0);
}

int spawn_check(const struct spawn_spec *spec, struct err *err) {
    if (spawn_uses_shell(spec) && spec->argc > 0)
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "the command has both `argv` and `shell`; give one of them");
    if (!spawn_uses_shell(spec) && (spec->argc == 0 || !*spec->argv[0]))
        return err_set(err, ERR_INVALID_ARGUMENT, 0,
                       "`argv` names no program; give one and its arguments, or a command line in `shell`");
    for (size_t i = 0; i < spec->env_count; i++)
        if (!*spec->env[i]->key || strchr(spec->env[i]->key, '='))
            return err_set(err, ERR_INVALID_ARGUMENT, 0,
                           "\"%.200s\" cannot name an environment variable; use a name that is not empty and has no =",
                           spec->env[i]->key);
    return 0;
}

pid_t spawn(const struct spawn_spec *spec, const int stdio[3], int report_fd, struct spawn_options options,
            struct err *err) {
    if (spawn_check(spec, err) < 0) return -1;
    struct launch launch = { spec, options, stdio, report_fd };
    pid_t pid = options.with_keeper ? child_fork(stdio, report_fd, name_of(spec), err) : start_command(&launch, err);
    if (pid == 0) run_keeper(&launch);
    program_free(&launch.program);
    return pid;
}
