#include "tools/cli/frame/manual.h"

#include "common/base/fs.h"
#include "common/base/mem.h"
#include "common/base/text.h"
#include "tools/cli/frame/parse.h"

#include <errno.h>

/* So many bytes as one line of roff, with `this` in bold. */
static void add_line(struct buf *page, const char *text, size_t len) {
    bool is_bold = false;
    buf_printf(page, "\\&");
    for (const char *at = text; at < text + len; at++) {
        const char *escape = *at == '`'    ? ((is_bold = !is_bold) ? "\\fB" : "\\fR")
                             : *at == '-'  ? "\\-"
                             : *at == '\\' ? "\\e"
                             : *at == '\'' ? "\\(aq"
                                           : NULL;
        buf_append(page, escape ? slice_str(escape) : slice_of(at, 1));
    }
    buf_printf(page, "%s\n", is_bold ? "\\fR" : "");
}

/* Takes the text. */
static void add_made(struct buf *page, char *text) {
    add_line(page, text, strlen(text));
    free(text);
}

/* Lines that are indented are examples. */
static void add_details(struct buf *page, const char *text) {
    for (size_t len; *text; text += len + (text[len] == '\n')) {
        bool is_example = *text == ' ';
        if ((len = strcspn(text, "\n")) == 0) buf_printf(page, ".PP\n");
        if (is_example) buf_printf(page, ".EX\n");
        if (len) add_line(page, text, len);
        if (is_example) buf_printf(page, ".EE\n");
    }
}

static char *page_name(const struct command *command) {
    char *name = mem_printf("bothy-%s", command->name);
    for (char *space; (space = strchr(name, ' '));) *space = '-';
    return name;
}

static void begin_page(struct buf *page, const char *name, const char *summary) {
    buf_printf(page, ".TH \"%s\" 1 \"\" \"bothy " BOTHY_VERSION "\" \"bothy\"\n.nh\n.ad l\n.SH NAME\n%s \\- ", name,
               name);
    add_line(page, summary, strlen(summary));
    buf_printf(page, ".SH SYNOPSIS\n");
}

static int save(const char *directory, const char *name, const struct buf *page, struct err *err) {
    scoped(drop_mem) char *path = mem_printf("%s/%s.1", directory, name);
    scoped(drop_fd) int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
    return fd < 0 || fs_write_all(fd, buf_slice(page)) < 0 ? err_set(err, ERR_INTERNAL, errno, "cannot write %s", path)
                                                           : 0;
}

static int write_command(const struct command *command, const char *directory, struct err *err) {
    scoped(buf_free) struct buf page = { 0 };
    scoped(drop_mem) char *name = page_name(command);
    begin_page(&page, name, command->summary);
    add_made(&page, mem_printf("`bothy %s`%s%s [OPTIONS]%s", command->name, command->words ? " " : "",
                               command->words ?: "", command->takes_argv ? " -- COMMAND..." : ""));
    if (command->details || command->audience == FOR_THE_OPERATOR) buf_printf(&page, ".SH DESCRIPTION\n");
    add_details(&page, command->details ?: "");
    if (command->audience == FOR_THE_OPERATOR) add_details(&page, "It takes an operator's key.");
    buf_printf(&page, ".SH OPTIONS\n");
    const struct command_option *tables[] = { command->options, audience_options(command), common_options };
    for (size_t i = 0; i < COUNT_OF(tables); i++) {
        for (const struct command_option *option = tables[i]; option && option->name; option++) {
            buf_printf(&page, ".TP\n");
            add_made(&page,
                     mem_printf("`%s--%s` %s", option->letter ? (char[]){ '-', option->letter, ',', ' ', '\0' } : "",
                                option->name, option->value ?: ""));
            add_line(&page, option->help, strlen(option->help));
        }
    }
    buf_printf(&page, ".SH SEE ALSO\n.BR bothy (1)\n");
    return save(directory, name, &page, err);
}

int manual_write(const struct section *sections, const char *directory, struct err *err) {
    scoped(buf_free) struct buf page = { 0 };
    if (fs_make_dirs(AT_FDCWD, directory, 0755, err) < 0) return -1;
    begin_page(&page, "bothy", "run code in sandboxes and workspaces");
    add_details(&page, "`bothy` COMMAND [OPTIONS]");
    buf_printf(&page, ".SH COMMANDS\n");
    for (const struct section *section = sections; section->title; section++) {
        buf_printf(&page, ".SS %s\n", section->title);
        for (const struct command *const *command = section->commands; *command; command++) {
            if ((*command)->hidden) continue;
            scoped(drop_mem) char *name = page_name(*command);
            buf_printf(&page, ".TP\n");
            add_made(&page, mem_printf("`%s`(1)", name));
            add_line(&page, (*command)->summary, strlen((*command)->summary));
            if (write_command(*command, directory, err) < 0) return -1;
        }
    }
    buf_printf(&page, ".SH ENVIRONMENT\n");
    add_details(
        &page,
        "`BOTHY_URL`, `BOTHY_TOKEN` and `BOTHY_CA` name the cluster, your token and its certificate's authority.\n"
        "`BOTHY_ADMIN_TOKEN` is an operator's key, and `BOTHY_TENANT` the tenant that it acts for.\n"
        "Without them, the profile in ~/.config/bothy/profile.json counts.");
    buf_printf(&page, ".SH EXIT STATUS\n");
    add_details(
        &page, "That of the command that it ran; or 1 if a build has failed, 124 at a time limit, 125 if bothy itself\n"
               "has failed, and 126 or 127 if the command could not run or was not found.");
    return save(directory, "bothy", &page, err);
}
