#include "edge/e2b/dockerfile.h"

#include "common/crypto.h"
#include "edge/e2b/ask.h"

#define ALPHANUMERIC "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
#define IN_BASH_IF_ANY "exec \"$(command -v bash || echo sh)\" -c \"$0\""
#define ADD_USER \
    "id user >/dev/null 2>&1 || useradd -m -s /bin/bash user || adduser -D user || " \
    "{ echo user:x:1000:1000::/home/user:/bin/sh >>/etc/passwd; echo user:x:1000: >>/etc/group; }; " \
    "mkdir -p /home/user /etc/sudoers.d && chown user /home/user && " \
    "echo 'user ALL=(ALL:ALL) NOPASSWD: ALL' >/etc/sudoers.d/user"

bool dockerfile_is_word(const char *text) {
    return strchr(ALPHANUMERIC "_", text[0]) && text[0] && !text[strspn(text, ALPHANUMERIC "_-.:/@")];
}

struct writer {
    struct buf *out;
    const char *user;
    struct err *err;
};

static const char *argument(const json_t *step, size_t index) {
    return json_string_value(json_array_get(json_object_get(step, "args"), index)) ?: "";
}

static int check_word(struct writer *writer, const char *what, const char *text) {
    return dockerfile_is_word(text)
               ? 0
               : err_set(writer->err, ERR_INVALID_ARGUMENT, 0, "\"%.80s\" cannot be %s", text, what);
}

/* Variables in it are still filled in, as E2B does. */
static int write_quoted(struct writer *writer, const char *text) {
    if (strpbrk(text, "\r\n"))
        return err_set(writer->err, ERR_INVALID_ARGUMENT, 0,
                       "a template's variable or directory cannot hold a line's end");
    buf_printf(writer->out, "\"");
    for (; *text; text++) buf_printf(writer->out, "%s%c", *text == '"' || *text == '\\' ? "\\" : "", *text);
    buf_printf(writer->out, "\"");
    return 0;
}

static int write_run(struct writer *writer, const char *command, const char *user) {
    bool switches = user[0] && !text_equal(user, writer->user);
    if (switches && check_word(writer, "a user", user) < 0) return -1;
    if (switches) buf_printf(writer->out, "USER %s\n", user);
    buf_printf(writer->out, "RUN ");
    json_append(writer->out, json_pack("[ssss]", "/bin/sh", "-c", IN_BASH_IF_ANY, command));
    if (switches) buf_printf(writer->out, "\nUSER %s", writer->user);
    return 0;
}

static int write_copy(struct writer *writer, const json_t *step) {
    const char *hash = text_in(step, "filesHash"), *user = argument(step, 2)[0] ? argument(step, 2) : writer->user,
               *mode = argument(step, 3);
    if (check_word(writer, "an upload's hash", hash) < 0 || check_word(writer, "a user", user) < 0 ||
        (mode[0] && check_word(writer, "a mode", mode) < 0))
        return -1;
    buf_printf(writer->out, "COPY --chown=%s %s%s ", user, mode[0] ? "--chmod=" : "", mode);
    json_append(writer->out, json_pack("[s+++ s]", "files/", hash, "/", argument(step, 0), argument(step, 1)));
    return 0;
}

static int write_env(struct writer *writer, const json_t *step) {
    buf_printf(writer->out, "ENV");
    for (size_t i = 0; i < json_array_size(json_object_get(step, "args")); i += 2) {
        if (check_word(writer, "a variable's name", argument(step, i)) < 0) return -1;
        buf_printf(writer->out, " %s=", argument(step, i));
        if (write_quoted(writer, argument(step, i + 1)) < 0) return -1;
    }
    return 0;
}

static int write_step(struct writer *writer, const json_t *step) {
    const char *type = text_in(step, "type");
    if (text_equal(type, "RUN")) return write_run(writer, argument(step, 0), argument(step, 1));
    if (text_equal(type, "COPY")) return write_copy(writer, step);
    if (text_equal(type, "ENV")) return write_env(writer, step);
    if (text_equal(type, "WORKDIR"))
        return buf_printf(writer->out, "WORKDIR "), write_quoted(writer, argument(step, 0));
    if (!text_equal(type, "USER"))
        return err_set(writer->err, ERR_UNIMPLEMENTED, 0, "bothy does not know the step \"%.40s\"", type);
    buf_printf(writer->out, "USER %s", writer->user = argument(step, 0));
    return check_word(writer, "a user", writer->user);
}

static void write_command(struct buf *out, const char *label, const char *command) {
    if (!command[0]) return;
    buf_printf(out, "LABEL %s=\"", label);
    base64_encode(slice_str(command), out);
    buf_printf(out, "\"\n");
}

int dockerfile_write(const json_t *template, struct template_base base, json_t *labels, struct buf *out,
                     struct err *err) {
    struct writer writer = { out, base.user && base.user[0] ? base.user : "root", err };
    if (check_word(&writer, "an image's name", base.image) < 0 || check_word(&writer, "a user", writer.user) < 0)
        return -1;
    buf_printf(out, "FROM %s\nUSER %s\n", base.image, writer.user);
    if (!base.user) {
        (void)write_run(&writer, ADD_USER, "");
        buf_printf(out, "\nUSER %s\nWORKDIR /home/user\n", writer.user = "user");
    }
    const json_t *steps = json_object_get(template, "steps");
    for (size_t i = 0; i < json_array_size(steps); i++) {
        if (write_step(&writer, json_array_get(steps, i)) < 0) return err_wrap(err, "step %zu", i + 1);
        buf_printf(out, "\n");
    }
    write_command(out, "e2b.start", text_in(template, "startCmd"));
    write_command(out, "e2b.ready", text_in(template, "readyCmd"));
    const char *key;
    json_t *value;
    json_object_foreach(labels, key, value) buf_printf(out, "LABEL %s=%s\n", key, json_string_value(value));
    return 0;
}
