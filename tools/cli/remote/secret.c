/* `bothy secret`. */
#include "common/base/buf.h"
#include "common/base/clock.h"
#include "common/base/fs.h"
#include "common/base/mem.h"
#include "common/base/text.h"
#include "tools/cli/frame/output.h"
#include "tools/cli/remote/commands.h"
#include "tools/cli/remote/container.h"
#include "tools/cli/remote/session.h"
#include "tools/cli/remote/values.h"
#include "tools/sdk/c/include/bothy.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#define VALUE_BYTES_MAX (12 * KIB) /* The cluster says exactly. */

/* clang-format off */
#define PROJECT_OPTION { "project", "NAME", "the project that it belongs to (default `default`)", 0 }
#define VALUE_OPTIONS \
    { "from-file", "FILE", "read the value from this file, not from stdin", 0 }, \
    { "from-env", "VARIABLE", "take the value from this variable of yours", 0 }
/* clang-format on */
#define VALUE_HELP "The value is never an argument, where others could see it. One line end after it is dropped.\n"

static int read_source(const struct args *args, struct buf *value, struct err *err) {
    const char *file = args_value(args, "from-file", NULL), *variable = args_value(args, "from-env", NULL), *text;
    if (file && variable) return err_set(err, ERR_INVALID_ARGUMENT, 0, "give --from-file or --from-env, not both");
    if (file) return fs_read(AT_FDCWD, file, VALUE_BYTES_MAX, value, err);
    if (variable || isatty(STDIN_FILENO)) {
        if (!(text = variable ? getenv(variable) : getpass("The secret's value: ")))
            return err_set(err, ERR_INVALID_ARGUMENT, 0, "%s has no value; give it one", variable ?: "the terminal");
        buf_append(value, slice_str(text));
        return 0;
    }
    value->len = fread(buf_reserve(value, VALUE_BYTES_MAX), 1, VALUE_BYTES_MAX, stdin);
    return ferror(stdin) ? err_set(err, ERR_INVALID_ARGUMENT, errno, "cannot read the value from stdin") : 0;
}

static int value_from_args(const struct args *args, struct buf *value, struct err *err) {
    if (refuse_empty_words(args, err) < 0 || read_source(args, value, err) < 0) return -1;
    if (value->len >= VALUE_BYTES_MAX)
        return err_set(err, ERR_TOO_BIG, 0, "the value is too long; give a key, not a file");
    buf_consume(value, text_mark_len(buf_slice(value)));
    for (const char *end = "\n\r"; *end && value->len && value->ptr[value->len - 1] == (uint8_t)*end; end++)
        value->len--;
    if (strlen(buf_cstr(value)) == value->len && text_is_utf8(buf_slice(value))) return 0;
    return err_set(err, ERR_INVALID_ARGUMENT, 0,
                   "the value is not UTF-8 text; save it as that, or encode it with base64");
}

static void print_version(const void *result) {
    const struct bothy_secret *secret = result;
    output_line("%s version %u, as $%s", secret->name, secret->version, secret->env);
}

static int report(struct session *session, const struct bothy_secret *secret) {
    if (secret) warn_of_nodes(secret->unconfirmed_nodes);
    return session_show(session, secret, print_version);
}

static int set(struct session *session, const struct args *args) {
    scoped(drop_mem) const char **hosts = list_from_args(args, "host"), **methods = list_from_args(args, "method"),
                                **paths = args_values(args, "path");
    const struct bothy_secret_rule like = { sizeof like,
                                            NULL,
                                            methods,
                                            paths,
                                            args_value(args, "header", NULL),
                                            args_value(args, "format", NULL),
                                            args_value(args, "basic-user", NULL) };
    if (!hosts[0] == !args_flag(args, "expose"))
        return err_set(session->err, ERR_INVALID_ARGUMENT, 0,
                       "give --host to bind the secret to a host, or else --expose to let workspaces read it");
    if (!hosts[0] && (methods[0] || paths[0] || like.header || like.format || like.basic_user))
        return err_set(session->err, ERR_INVALID_ARGUMENT, 0,
                       "an exposed secret goes on no request; leave out the options that are for --host");
    size_t count = 0;
    while (hosts[count]) count++;
    scoped(drop_mem) struct bothy_secret_rule *rules = mem_alloc(count + 1, sizeof *rules);
    scoped(drop_mem) const struct bothy_secret_rule **pointers = mem_alloc(count + 1, sizeof *pointers);
    for (size_t i = 0; i < count; i++) {
        rules[i] = like;
        rules[i].host = hosts[i];
        pointers[i] = &rules[i];
    }
    struct bothy_secret_options options = { sizeof options, args_value(args, "project", NULL), pointers,
                                            args_value(args, "env", NULL), args_flag(args, "expose") };
    scoped(buf_free) struct buf value = { 0 };
    if (value_from_args(args, &value, session->err) < 0) return -1;
    return report(session, ASK(session, bothy_secret_set, args->words[0], buf_cstr(&value), &options));
}

const struct command secret_set_command = {
    .name = "secret set",
    .summary = "store a secret, and say which requests get it",
    .details = "  bothy secret set openai-api-key --host api.openai.com < key.txt\n"
               "  bothy secret set github --host github.com --basic-user x-access-token --from-env GH_TOKEN\n"
               "  bothy create dev --secret github\n\n"
               "The gateway sets the header on the way out, and the workspace sees only a placeholder. It replaces\n"
               "all of a secret that has the name.\n" VALUE_HELP,
    .options =
        (const struct command_option[]){
            { "host", "HOST", "put it on HTTPS requests to this host; may be repeated", 0 },
            { "method", "METHOD", "only on requests with this method; may be repeated", 0 },
            { "path", "PATH", "only on those for this path, which may end in *; may be repeated", 0 },
            { "header", "NAME", "the header to set (default Authorization)", 0 },
            { "format", "TEXT", "its value, with {} for the secret (default `Bearer {}` for Authorization, else `{}`)",
              0 },
            { "basic-user", "USER", "send it as this user's password, by Basic authentication", 0 },
            { "expose", NULL, "instead of --host: give workspaces the value, and mask it in their output", 0 },
            { "env", "VARIABLE", "the variable that holds the placeholder or value (default its name in capitals)", 0 },
            VALUE_OPTIONS,
            PROJECT_OPTION,
            { 0 },
        },
    ONE_WORD("SECRET"),
    .call = set,
    .audience = FOR_A_TENANT,
};

static struct bothy_secret_options place_from_args(const struct args *args) {
    return (struct bothy_secret_options){ sizeof(struct bothy_secret_options), args_value(args, "project", NULL) };
}

static int rotate(struct session *session, const struct args *args) {
    struct bothy_secret_options options = place_from_args(args);
    scoped(buf_free) struct buf value = { 0 };
    if (value_from_args(args, &value, session->err) < 0) return -1;
    return report(session, ASK(session, bothy_secret_rotate, args->words[0], buf_cstr(&value), &options));
}

const struct command secret_rotate_command = {
    .name = "secret rotate",
    .summary = "give a secret a new value",
    .details = "Every later request gets it; or, if it is exposed, every later command.\n" VALUE_HELP,
    .options = (const struct command_option[]){ VALUE_OPTIONS, PROJECT_OPTION, { 0 } },
    ONE_WORD("SECRET"),
    .call = rotate,
    .audience = FOR_A_TENANT,
};

static void add_row(struct table *table, const void *item) {
    const struct bothy_secret *secret = item;
    scoped(buf_free) struct buf hosts = { 0 };
    for (size_t i = 0; secret->rules[i]; i++) buf_printf(&hosts, "%s%s", i ? "," : "", secret->rules[i]->host);
    table_add(table, "%s", secret->name);
    table_add(table, "%s", secret->project);
    table_add(table, "%s", secret->env);
    table_add(table, "%u", secret->version);
    table_add(table, "%s", age_text(secret->update_time_us, clock_wall_us()).text);
    table_add(table, "%s", secret->exposed ? "(exposed)" : buf_cstr(&hosts));
}

static int ls(struct session *session, const struct args *args) {
    struct bothy_secret_options options = place_from_args(args);
    return session_list(session, ASK(session, bothy_secret_list, &options), "NAME PROJECT VARIABLE VERSION AGE HOSTS",
                        add_row);
}

const struct command secret_ls_command = {
    .name = "secret ls",
    .summary = "list the secrets, without their values",
    .options = (const struct command_option[]){ { "project", "NAME", "only this project's", 0 }, { 0 } },
    .call = ls,
    .audience = FOR_A_TENANT,
};

static int rm_one(struct session *session, const struct args *args, const char *name) {
    struct bothy_secret_options options = place_from_args(args);
    const struct bothy_secret_deletion *deletion = ASK(session, bothy_secret_delete, name, &options);
    if (deletion) warn_of_nodes(deletion->unconfirmed_nodes);
    return deletion ? 0 : -1;
}

static int rm(struct session *session, const struct args *args) {
    return session_each(session, args, args->words, ERR_SECRET_NOT_FOUND, rm_one) ?: session_done(session, 0);
}

const struct command secret_rm_command = {
    .name = "secret rm",
    .words = "SECRET...",
    .summary = "delete secrets",
    .details = "Workspaces that name one go on without it.\n",
    .options = (const struct command_option[]){ PROJECT_OPTION, { 0 } },
    .words_min = 1,
    .words_max = SIZE_MAX,
    .call = rm,
    .audience = FOR_A_TENANT,
};
