/* `bothy ssh`, `ssh-config` and `ssh-proxy`. Each connection is a command in the workspace, `sshd -i`, so no server
 * listens there. The token admits it and TLS proves the cluster, so SSH's own keys are only a formality. */
#include "common/base/fs.h"
#include "proto/wire/name.h"
#include "tools/cli/remote/commands.h"
#include "tools/cli/remote/program.h"

#include <errno.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>

#define HOST_SUFFIX ".bothy"
#define KEY_FILE_BYTES_MAX (16 * KIB)
#define RESUME_WINDOW_MS 60000
#define SETTING_COUNT 7

/* $BOTHY_SSH_KEY is the client's. Sessions get the workspace's environment, which sshd would otherwise drop. */
static const char server[] =
    "test -x /usr/sbin/sshd || { echo 'bothy: the workspace has no sshd; install openssh-server there' >&2; exit 127; "
    "}\n"
    "host_key=/etc/ssh/ssh_host_ed25519_key settings=\n"
    "mkdir -p /run/sshd && { test -f $host_key || { ssh-keygen -q -t ed25519 -N '' -C '' -f $host_key.$$ </dev/null "
    "&&\n"
    "    { ln $host_key.$$ $host_key 2>/dev/null; rm $host_key.$$ $host_key.$$.pub; }; }; } >&2 || exit\n"
    "for name in $(compgen -e 2>/dev/null); do\n"
    "    case $name in HOME | USER | LOGNAME | PWD | OLDPWD | SHELL | SHLVL | TERM | BOTHY_SSH_KEY) continue ;; esac\n"
    "    value=${!name//\\\\/\\\\\\\\}\n"
    "    settings+=\" \\\"$name=${value//\\\"/\\\\\\\"}\\\"\"\n"
    "done\n"
    "exec /usr/sbin/sshd -i -e -f /dev/null -h $host_key -o LogLevel=FATAL -o UsePAM=no -o PrintMotd=no \\\n"
    "    -o AuthenticationMethods=publickey -o AuthorizedKeysFile=none -o AuthorizedKeysCommandUser=root \\\n"
    "    -o \"AuthorizedKeysCommand=/bin/echo $BOTHY_SSH_KEY\" -o 'Subsystem=sftp internal-sftp' \\\n"
    "    -o \"SetEnv=${settings:-PATH=$PATH}\"\n";

/* ---- The key ---- */

static int make_key(const char *path, struct err *err) {
    char *argv[] = { "ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "", "-f", (char *)path, NULL };
    posix_spawn_file_actions_t actions;
    (void)posix_spawn_file_actions_init(&actions);
    (void)posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    (void)posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
    pid_t pid;
    int status = 0, cause = posix_spawnp(&pid, argv[0], &actions, NULL, argv, environ);
    (void)posix_spawn_file_actions_destroy(&actions);
    if (cause) return err_set(err, ERR_COMMAND_NOT_FOUND, 0, "this machine has no ssh-keygen; install openssh-client");
    if (waitpid(pid, &status, 0) == pid && (status == 0 || access(path, F_OK) == 0)) return 0;
    return err_set(err, ERR_INTERNAL, 0, "ssh-keygen could not make %s", path);
}

/* Returns its path, for the caller to free. */
static char *ensure_key(struct err *err) {
    const char *config = getenv("XDG_CONFIG_HOME") ?: "", *home = getenv("HOME") ?: "";
    if (config[0] != '/' && !home[0]) {
        err_set(err, ERR_FAILED_PRECONDITION, 0, "there is nowhere to keep a key for ssh; set HOME");
        return NULL;
    }
    scoped(drop_mem) char *dir =
                              config[0] == '/' ? mem_printf("%s/bothy", config) : mem_printf("%s/.config/bothy", home),
                          *path = mem_printf("%s/ssh_key", dir);
    if (access(path, F_OK) < 0 && (fs_make_dirs(AT_FDCWD, dir, 0700, err) < 0 || make_key(path, err) < 0)) return NULL;
    return take_ptr(&path);
}

/* "BOTHY_SSH_KEY=TYPE BASE64" */
static char *key_variable(struct err *err) {
    scoped(drop_mem) char *path = ensure_key(err), *public_path = path ? mem_printf("%s.pub", path) : NULL;
    scoped(buf_free) struct buf file = { 0 };
    if (!path || fs_read(AT_FDCWD, public_path, KEY_FILE_BYTES_MAX, &file, err) < 0) return NULL;
    const char *text = buf_cstr(&file);
    size_t len = strcspn(text, " ");
    if (text[len]) len += 1 + strcspn(text + len + 1, " \r\n");
    return mem_printf("BOTHY_SSH_KEY=%.*s", (int)len, text);
}

/* ---- What ssh is told ---- */

/* Between those quotes, with what ssh would expand doubled. */
static char *quoted(const char *text, char quote) {
    scoped(buf_free) struct buf out = { 0 };
    for (const char *c = text; *c; c++) {
        bool is_escaped = quote == '"' && strchr("\"\\", *c);
        buf_printf(&out, "%s%c", *c == '%' ? "%" : is_escaped ? "\\" : *c == quote ? "'\\'" : "", *c);
    }
    return mem_printf("%c%s%c", quote, buf_cstr(&out), quote);
}

struct ssh_settings {
    char *lines[SETTING_COUNT];
};

static void settings_free(struct ssh_settings *settings) {
    for (size_t i = 0; i < SETTING_COUNT; i++) free(settings->lines[i]);
}

static int make_settings(const struct args *args, struct ssh_settings *settings, struct err *err) {
    const char *tenant = args_value(args, "tenant", NULL);
    if (tenant && name_check("a tenant's name", tenant, err) < 0) return -1;
    scoped(drop_mem) char *key = ensure_key(err), *self = realpath("/proc/self/exe", NULL);
    if (!key) return -1;
    scoped(drop_mem) char *key_word = quoted(key, '"'), *self_word = quoted(self ?: "bothy", '\'');
    *settings = (struct ssh_settings){ {
        mem_printf("ProxyCommand %s ssh-proxy %s%s%s'%%n'", self_word, tenant ? "--tenant " : "", tenant ?: "",
                   tenant ? " " : ""),
        mem_printf("User %s", args_value(args, "user", "user")),
        mem_printf("IdentityFile %s", key_word),
        mem_strdup("IdentitiesOnly yes"),
        mem_strdup("StrictHostKeyChecking no"),
        mem_strdup("UserKnownHostsFile /dev/null"),
        mem_strdup("LogLevel ERROR"),
    } };
    return 0;
}

static const struct command_option user_option[] = { { "user", "USER", "sign in as this user (default `user`)", 'u' },
                                                     { 0 } };

static int ssh(struct session *session, const struct args *args) {
    scoped(settings_free) struct ssh_settings settings = { 0 };
    if (name_check("a workspace's name", args->words[0], session->err) < 0 ||
        make_settings(args, &settings, session->err) < 0)
        return -1;
    scoped(drop_mem) char *host = mem_printf("%s" HOST_SUFFIX, args->words[0]);
    scoped(drop_mem) const char **argv = mem_alloc(2 * SETTING_COUNT + args->word_count + 2, sizeof *argv);
    size_t count = 0;
    argv[count++] = "ssh";
    for (size_t i = 0; i < SETTING_COUNT; i++) {
        argv[count++] = "-o";
        argv[count++] = settings.lines[i];
    }
    argv[count++] = host;
    for (size_t i = 1; i < args->word_count; i++) argv[count++] = args->words[i];
    execvp(argv[0], (char **)argv);
    return err_set(session->err, ERR_COMMAND_NOT_FOUND, errno, "cannot run ssh, from the package openssh-client");
}

const struct command ssh_command = {
    .name = "ssh",
    .words = "NAME [-- SSH_ARGUMENTS...]",
    .summary = "sign in to a workspace with ssh",
    .details = "  bothy ssh dev\n"
               "  bothy ssh dev -- -L 5432:localhost:5432 -N\n"
               "  bothy ssh dev -- uname -a\n\n"
               "For scp, rsync and editors, see `bothy ssh-config`.\n",
    .options = user_option,
    .words_min = 1,
    .words_max = SIZE_MAX,
    .call = ssh,
    .audience = FOR_A_TENANT,
};

static int ssh_config(struct session *session, const struct args *args) {
    scoped(settings_free) struct ssh_settings settings = { 0 };
    if (make_settings(args, &settings, session->err) < 0) return -1;
    scoped(buf_free) struct buf text = { 0 };
    buf_printf(&text, "Host *" HOST_SUFFIX "\n");
    for (size_t i = 0; i < SETTING_COUNT; i++) buf_printf(&text, "    %s\n", settings.lines[i]);
    session->json ? output_json(json_pack("{ss}", "config", buf_cstr(&text))) : output_text(buf_cstr(&text), text.len);
    return 0;
}

const struct command ssh_config_command = {
    .name = "ssh-config",
    .summary = "print the lines that make NAME.bothy a host for ssh, scp, rsync and editors",
    .details = "  bothy ssh-config >>~/.ssh/config\n"
               "  rsync -a src/ dev.bothy:/workspace/src/\n",
    .options = user_option,
    .call = ssh_config,
    .audience = FOR_A_TENANT,
};

/* ---- The ProxyCommand ---- */

/* For the same reason as below, it is no failure that ssh has stopped reading. */
static int write_or_discard(void *context, const void *data, size_t size) {
    (void)fs_write_all(STDOUT_FILENO, slice_of(data, size));
    return 0;
}

static int ssh_proxy(struct session *session, const struct args *args) {
    const char *host = args->words[0], *dot = strrchr(host, '.');
    scoped(drop_mem) char *name =
        mem_copy(host, dot && text_equal(dot, HOST_SUFFIX) ? (size_t)(dot - host) : strlen(host));
    scoped(drop_mem) char *key = key_variable(session->err);
    if (!key) return -1;
    /* Ssh hangs up on us as it leaves. To cancel then would kill what the session left running, such as tmux; sshd ends
     * by itself when its input does. */
    (void)signal(SIGHUP, SIG_IGN);
    struct bothy_command command = { .size = sizeof command,
                                     .shell = server,
                                     .env = (const char *[]){ key, NULL },
                                     .cwd = "/",
                                     .user = "root",
                                     .resume_window_ms = RESUME_WINDOW_MS };
    struct bothy_streams streams = { .size = sizeof streams,
                                     .use_fds = BOTHY_STDIN | BOTHY_STDERR,
                                     .stdin_fd = STDIN_FILENO,
                                     .stderr_fd = STDERR_FILENO,
                                     .on_stdout = write_or_discard };
    const struct bothy_result *result = ASK(session, bothy_process_exec, name, &command, &streams);
    return result ? result->exit_code : -1;
}

const struct command ssh_proxy_command = {
    .name = "ssh-proxy",
    .summary = "speak SSH with a workspace on stdin and stdout, as ssh's ProxyCommand",
    ONE_WORD("NAME"),
    .call = ssh_proxy,
    .audience = FOR_A_TENANT,
};
