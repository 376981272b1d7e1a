#include "nodelet/init/spawn.h"

#include "common/base/fs.h"
#include "common/base/mem.h"
#include "common/base/text.h"
#include "nodelet/init/child.h"
#include "nodelet/init/user.h"
#include "proto/tree/path.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#define USUAL_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
#define STACK_BYTES (256 * KIB)

/* What is allocated for the exec goes with the process, whether that succeeds or not. */
struct program {
    char **argv, **env;
    size_t env_count;
};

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

static void fill_program(struct program *program, const struct spawn_spec *spec, const struct user *user) {
    const char *const usual[][2] = {
        { "HOME", user->home }, { "USER", user->name }, { "LOGNAME", user->name }, { "PATH", USUAL_PATH }
    };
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

/* Returns only if it fails. */
static int become(const struct spawn_spec *spec, struct program *program, struct err *err) {
    child_offer_to_oom_killer();
    struct user user;
    if (user_resolve(spec->user, &user, err) < 0 || user_assume(&user, USER_FOR_GOOD, err) < 0) return -1;
    scoped(drop_mem) char *cwd = child_path(spec->cwd);
    if (chdir(cwd) < 0) return tree_path_fail(err, errno, "enter the working directory", cwd);
    fill_program(program, spec, &user);

    sigset_t none;
    (void)sigemptyset(&none);
    (void)sigprocmask(SIG_SETMASK, &none, NULL);
    if (!strchr(program->argv[0], '/')) return exec_from_path(program, err);
    (void)execve(program->argv[0], program->argv, program->env);
    return explain(program->argv[0], errno, err);
}

static int run_command(void *spec) {
    (void)setsid();
    struct spawn_report message = { .pid = getpid() };
    report(message);
    struct program program = { 0 };
    (void)become(spec, &program, &message.err);
    report(message);
    _exit(1);
}

static _Noreturn void run_keeper(const struct spawn_spec *spec) {
    sigset_t all;
    (void)sigfillset(&all);
    (void)sigprocmask(SIG_SETMASK, &all, NULL);
    (void)prctl(PR_SET_NAME, "bothy-keeper");
    (void)prctl(PR_SET_CHILD_SUBREAPER, 1);

    /* The keeper has nothing to do before the exec, so it lends its memory and saves a second copy. */
    static _Alignas(64) char stack[STACK_BYTES];
    pid_t command = clone(run_command, stack + sizeof stack, CLONE_VM | CLONE_VFORK | SIGCHLD, (void *)spec);
    if (command < 0) {
        struct spawn_report message = { 0 };
        (void)child_fail(&message.err, errno, spec->argv[0]);
        report(message);
        _exit(1);
    }
    (void)close_range(0, CHILD_KEPT_FD, 0);
    for (siginfo_t ended; waitid(P_ALL, 0, &ended, WEXITED | WNOWAIT) == 0 && ended.si_pid != command;)
        (void)waitpid(ended.si_pid, NULL, 0);
    _exit(0);
}

static int check(const struct spawn_spec *spec, struct err *err) {
    if (spec->argc == 0 || !*spec->argv[0])
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "`argv` names no program; give one, and then its arguments");
    for (size_t i = 0; i < spec->env_count; i++)
        if (!*spec->env[i]->key || strchr(spec->env[i]->key, '='))
            return err_set(err, ERR_INVALID_ARGUMENT, 0,
                           "\"%.200s\" cannot name an environment variable; use a name that is not empty and has no =",
                           spec->env[i]->key);
    return 0;
}

pid_t spawn(const struct spawn_spec *spec, const int stdio[3], int report_fd, bool with_keeper, struct err *err) {
    if (check(spec, err) < 0) return -1;
    pid_t pid = child_fork(stdio, report_fd, spec->argv[0], err);
    if (pid != 0) return pid;
    if (with_keeper) run_keeper(spec);
    return run_command((void *)spec);
}
