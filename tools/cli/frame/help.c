#include "tools/cli/frame/help.h"

#include "common/base/mem.h"
#include "common/base/text.h"
#include "tools/cli/frame/output.h"
#include "tools/cli/frame/parse.h"

/* Of the list's first column, so that its sections line up. */
#define NAME_WIDTH 19

static void add_options(struct table *table, const struct command_option *option) {
    for (; option && option->name; option++) {
        table_add(table, "  %s--%s%s%s", option->letter ? (char[]){ '-', option->letter, ',', ' ', '\0' } : "    ",
                  option->name, option->value ? " " : "", option->value ?: "");
        table_add(table, "%s", option->help);
    }
}

static void print_command(const struct command *command) {
    printf("bothy %s: %s\n\n", command->name, command->summary);
    printf("Usage: bothy %s%s%s [OPTIONS]%s\n\n", command->name, command->words ? " " : "", command->words ?: "",
           command->takes_argv ? " -- COMMAND..." : "");
    if (command->details) printf("%s\n", command->details);
    if (command->audience == FOR_THE_OPERATOR)
        puts("It takes an operator's key, from BOTHY_ADMIN_TOKEN or the saved profile.\n");
    puts("Options:");
    struct table table = { .columns = 2 };
    add_options(&table, command->options);
    add_options(&table, audience_options(command));
    add_options(&table, common_options);
    table_print(&table);
}

/* The length of "admin token " in "admin token ls". */
static size_t family_len(const struct command *command) {
    const char *space = strrchr(command->name, ' ');
    return space ? (size_t)(space + 1 - command->name) : 0;
}

/* Adds one row for the first command and those after it that differ only in their last word. Returns how many. */
static size_t add_family(struct table *table, const struct command *const *commands) {
    size_t len = family_len(commands[0]), count = 0;
    scoped(buf_free) struct buf verbs = { 0 };
    for (; len && commands[count] && strncmp(commands[count]->name, commands[0]->name, len) == 0; count++)
        buf_printf(&verbs, "%s%s", count ? " | " : "", commands[count]->name + len);
    if (count < 2) return 0;
    table_add(table, "  %.*s...", (int)len, commands[0]->name);
    table_add(table, "%s", buf_cstr(&verbs));
    return count;
}

static void print_list(const struct section *sections, const char *group) {
    printf("%sUsage: bothy %s%sCOMMAND [OPTIONS]\n", group[0] ? "" : "bothy runs code in sandboxes and workspaces.\n\n",
           group, group[0] ? " " : "");
    for (const struct section *section = sections; section->title; section++) {
        struct table table = { .columns = 2 };
        for (const struct command *const *command = section->commands; *command; command++) {
            if ((*command)->hidden || !command_in_group(*command, group)) continue;
            size_t joined = group[0] ? 0 : add_family(&table, command);
            if (joined) {
                command += joined - 1;
                continue;
            }
            table_add(&table, "  %-*s", NAME_WIDTH, (*command)->name);
            table_add(&table, "%s", (*command)->summary);
        }
        if (table.count) printf("\n%s:\n", section->title);
        table_print(&table);
    }
    puts("\nEvery command takes --help and --json. The cluster is the one that BOTHY_URL, BOTHY_TOKEN and BOTHY_CA\n"
         "name, or else the one in the profile that `bothy up` saved. With --tenant NAME, an operator runs any of\n"
         "a tenant's commands for that tenant.");
}

static json_t *describe(const struct command *command) {
    json_t *options = json_array();
    const struct command_option *tables[] = { command->options, audience_options(command) };
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        for (const struct command_option *option = tables[i]; option && option->name; option++)
            json_array_append_new(options, json_pack("{ss ss ss}", "name", option->name, "value", option->value ?: "",
                                                     "help", option->help));
    return json_pack("{ss ss ss so}", "name", command->name, "words", command->words ?: "", "summary", command->summary,
                     "options", options);
}

int help_print(const struct section *sections, const char *name, bool json, struct err *err) {
    json_auto_t *found = json_array();
    const struct command *exact = NULL;
    for (const struct section *section = sections; section->title; section++) {
        for (const struct command *const *command = section->commands; *command; command++) {
            if (text_equal((*command)->name, name)) exact = *command;
            if (*command == exact || (!(*command)->hidden && command_in_group(*command, name)))
                json_array_append_new(found, describe(*command));
        }
    }
    if (json_array_size(found) == 0)
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "`%.60s` is not a command; `bothy help` lists them", name);
    if (json)
        output_json(json_pack("{sO}", "commands", found));
    else
        exact ? print_command(exact) : print_list(sections, name);
    return 0;
}
