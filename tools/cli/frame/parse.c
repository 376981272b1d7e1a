#include "tools/cli/frame/parse.h"

#include "common/base/mem.h"
#include "common/base/text.h"
#include "tools/cli/frame/nearest.h"
#include "tools/cli/frame/output.h"

#include <assert.h>

struct given_option {
    const struct command_option *option;
    const char *value;
};

const struct command_option common_options[] = {
    { "json", NULL, "print the result, or the error, as JSON", 0 },
    { "help", NULL, "show this help", 'h' },
    { 0 },
};

static const struct command_option tenant_options[] = {
    { "all-tenants", NULL, "for the operator: every tenant's", 0 },
    { "tenant", "NAME", "for the operator: act for this tenant (default $BOTHY_TENANT)", 0 },
    { 0 },
};

const struct command_option *audience_options(const struct command *command) {
    return command->audience == FOR_ANY_TENANT ? tenant_options
           : command->audience == FOR_A_TENANT ? tenant_options + 1
                                               : NULL;
}

bool command_in_group(const struct command *command, const char *group) {
    const char *rest = text_after(command->name, group);
    return rest && (!group[0] || !rest[0] || rest[0] == ' ');
}

static bool take_common_option(struct args *args, const char *word) {
    bool json = text_equal(word, "--json"), help = text_equal(word, "--help") || text_equal(word, "-h");
    args->json |= json;
    args->help |= help;
    return json || help;
}

/* ---- The command's name ---- */

char **next_words(const struct command *const *commands, const char *group) {
    char **words = mem_alloc(1, sizeof *words);
    for (size_t count = 0; *commands; commands++) {
        if ((*commands)->hidden || !command_in_group(*commands, group) || text_equal((*commands)->name, group))
            continue;
        const char *rest = (*commands)->name + strlen(group) + (group[0] != '\0');
        scoped(drop_mem) char *word = mem_copy(rest, strcspn(rest, " "));
        if (count && text_equal(words[count - 1], word)) continue;
        words = mem_resize(words, count + 2, sizeof *words);
        words[count++] = take_ptr(&word);
        words[count] = NULL;
    }
    return words;
}

void drop_words(char ***words) {
    for (char **word = *words; *word; word++) free(*word);
    free(*words);
}

static int refuse_group(const struct command *const *commands, const char *group, const char *word, struct err *err) {
    scoped(drop_words) char **words = next_words(commands, group);
    scoped(buf_free) struct buf choices = { 0 };
    for (size_t i = 0; words[i]; i++)
        buf_printf(&choices, "%s%s", i == 0 ? "" : words[i + 1] ? ", " : " or ", words[i]);
    if (!word)
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "`bothy %s` is not a whole command; add %s", group,
                       buf_cstr(&choices));
    return err_set(err, ERR_INVALID_ARGUMENT, 0, "`bothy %s %.60s` is not a command; after `bothy %s` comes %s", group,
                   word, group, buf_cstr(&choices));
}

static int refuse_command(const struct command *const *commands, const char *group, const char *word, struct err *err) {
    if (group[0]) return refuse_group(commands, group, word, err);
    if (word[0] == '-')
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "%.60s stands before the command; write `bothy COMMAND [OPTIONS]`",
                       word);
    /* What people type who know other tools. */
    static const char *const habits[][2] = {
        { "list", "ls" },
        { "delete", "rm" },
        { "remove", "rm" },
        { "inspect", "get" },
        { "copy", "cp" },
        { "tenant", "admin tenant" },
        { "node", "admin node" },
        { "key", "token" },
        { "user", "principal" },
        { "wake", "start" },
        { "pause", "sleep" },
        { "clone", "fork" },
        { "cat", "file cat" },
        { "grep", "file search" },
        { "export", "snapshot export" },
        { "import", "snapshot import" },
        { "ssh", "shell" },
    };
    struct nearest nearest = { .typed = word };
    scoped(drop_words) char **words = next_words(commands, "");
    for (size_t i = 0; words[i]; i++) nearest_offer(&nearest, words[i]);
    for (size_t i = 0; i < COUNT_OF(habits); i++) nearest_offer(&nearest, habits[i][0]);
    const char *meant = nearest.best;
    for (size_t i = 0; i < COUNT_OF(habits); i++)
        if (nearest.best == habits[i][0]) meant = habits[i][1];
    if (meant)
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "`%.60s` is not a command; did you mean `bothy %s`?", word, meant);
    return err_set(err, ERR_INVALID_ARGUMENT, 0, "`%.60s` is not a command; `bothy help` lists them", word);
}

/* How many words an option about tenants takes here, or 0. These may stand before the command's name. */
static size_t tenant_option_words(const char *const *argv) {
    if (text_equal(argv[0], "--tenant")) return argv[1] ? 2 : 1;
    return text_after(argv[0], "--tenant=") || text_equal(argv[0], "--all-tenants");
}

/* Moves *argv past the name, and copies the options about tenants that it passes to `early`. */
static int parse_name(const struct command *const *commands, const char *const **argv, const char **early,
                      struct args *args, struct err *err) {
    args->group = mem_strdup("");
    for (; **argv; ++*argv) {
        size_t count = tenant_option_words(*argv);
        if (count == 2) *early++ = *(*argv)++;
        if (count) *early++ = **argv;
        if (count || take_common_option(args, **argv)) continue;
        const char *word = !args->group[0] && text_equal(**argv, "--version") ? "version" : **argv;
        scoped(drop_mem) char *longer = mem_printf("%s%s%s", args->group, args->group[0] ? " " : "", word);
        bool known = false;
        for (const struct command *const *command = commands; *command && word[0]; command++) {
            known |= command_in_group(*command, longer);
            if (text_equal((*command)->name, longer)) args->command = *command;
        }
        if (!known && args->command) break; /* Not before, since `snapshot` and `snapshot ls` are both commands. */
        if (!known) return refuse_command(commands, args->group, word, err);
        free(args->group);
        args->group = take_ptr(&longer);
    }
    if (!args->group[0]) args->help = true;
    return args->command || args->help ? 0 : refuse_group(commands, args->group, NULL, err);
}

/* ---- Its options and words ---- */

const struct command_option *find_option(const struct command *command, const char *name, char letter) {
    const struct command_option *tables[] = { command->options, audience_options(command) };
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        for (const struct command_option *option = tables[i]; option && option->name; option++)
            if (name ? text_equal(option->name, name) : option->letter == letter) return option;
    return NULL;
}

static int refuse_option(const struct command *command, const char *dashes, const char *name, struct err *err) {
    struct nearest nearest = { .typed = name };
    const struct command_option *tables[] = { command->options, audience_options(command), common_options };
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        for (const struct command_option *option = tables[i]; option && option->name; option++)
            nearest_offer(&nearest, option->name);
    if (nearest.best && text_equal(nearest.best, name) && dashes[1])
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "--%s takes no value; give it alone", name);
    if (nearest.best)
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "`bothy %s` has no option %s%.60s; did you mean --%s?",
                       command->name, dashes, name, nearest.best);
    return err_set(err, ERR_INVALID_ARGUMENT, 0,
                   "`bothy %s` has no option %s%.60s; `bothy %s --help` lists its options", command->name, dashes, name,
                   command->name);
}

/* `attached` is a value in the option's own word, or NULL. Moves *argv to the value if that is the next word. */
static int take_option(struct args *args, const struct command_option *option, const char *attached,
                       const char *const **argv, struct err *err) {
    const char *value = attached, *next = (*argv)[1];
    if (!option->value && attached)
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "--%s takes no value; give it alone", option->name);
    if (option->value && !attached && next && !text_after(next, "--")) value = *++*argv;
    /* The API takes an empty value as the default: an unset variable in --tenant "$T" must not choose another tenant,
     * nor one in --workspace "$W" mint a wider token. */
    if (option->value && (!value || !value[0]))
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "--%s needs a value; write --%s %s", option->name, option->name,
                       option->value);
    args->given = mem_resize(args->given, args->given_count + 1, sizeof *args->given);
    args->given[args->given_count++] = (struct given_option){ option, value };
    return 0;
}

static int parse_option(struct args *args, const char *const **argv, struct err *err) {
    const char *word = **argv;
    if (take_common_option(args, word)) return 0;
    if (word[1] == '-') {
        const char *equals = strchrnul(word, '=');
        scoped(drop_mem) char *name = mem_copy(word + 2, (size_t)(equals - word - 2));
        const struct command_option *option = find_option(args->command, name, 0);
        if (!option) return refuse_option(args->command, "--", name, err);
        return take_option(args, option, *equals ? equals + 1 : NULL, argv, err);
    }
    /* "-image" is a mistake for --image, not -i and more. */
    if (find_option(args->command, word + 1, 0)) return refuse_option(args->command, "-", word + 1, err);
    for (const char *letter = word + 1; *letter; letter++) {
        const struct command_option *option = find_option(args->command, NULL, *letter);
        if (!option) return refuse_option(args->command, "-", (char[]){ *letter, '\0' }, err);
        if (option->value) return take_option(args, option, letter[1] ? letter + 1 : NULL, argv, err);
        if (take_option(args, option, NULL, argv, err) < 0) return -1;
    }
    return 0;
}

static int check_words(const struct args *args, struct err *err) {
    const struct command *command = args->command;
    scoped(drop_mem) char *usage = mem_printf("write `bothy %s%s%s%s`", command->name, command->words ? " " : "",
                                              command->words ?: "", command->takes_argv ? " -- COMMAND..." : "");
    if (args->word_count > command->words_max)
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "\"%.60s\" is one word too many; %s",
                       args->words[command->words_max], usage);
    if (args->word_count < command->words_min)
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "an argument is missing; %s", usage);
    bool replaced = command->instead_of_argv && args_flag(args, command->instead_of_argv);
    if (replaced && args->argv[0])
        return err_set(err, ERR_INVALID_ARGUMENT, 0,
                       "\"%.60s\" follows --%s, which is the whole command; quote it as one word", args->argv[0],
                       command->instead_of_argv);
    if (command->takes_argv && !args->argv[0] && !replaced)
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "there is no command to run; %s", usage);
    return 0;
}

static int parse_rest(const char *const *early, const char *const *argv, struct args *args, struct err *err) {
    const struct command *command = args->command;
    for (; *early; early++)
        if (parse_option(args, &early, err) < 0) return -1;
    for (bool options_ended = false; *argv; argv++) {
        if (!options_ended && text_equal(*argv, "--")) {
            options_ended = true;
        } else if (!options_ended && (*argv)[0] == '-' && (*argv)[1]) {
            if (parse_option(args, &argv, err) < 0) return -1;
        } else if (command->takes_argv && (options_ended || args->word_count == command->words_max)) {
            break; /* What follows a program's name is its own, dashes and all. */
        } else {
            args->words[args->word_count++] = *argv;
        }
    }
    args->argv = argv;
    return args->help ? 0 : check_words(args, err);
}

int args_parse(const struct command *const *commands, const char *const *argv, struct args *args, struct err *err) {
    size_t count = 0;
    while (argv[count]) count++;
    args->words = mem_alloc(count + 1, sizeof *args->words);
    const char *const *rest = argv;
    scoped(drop_mem) const char **early = mem_alloc(count + 1, sizeof *early);
    if (parse_name(commands, &rest, early, args, err) == 0 &&
        (!args->command || parse_rest(early, rest, args, err) == 0))
        return 0;
    for (; *argv && !text_equal(*argv, "--"); argv++) args->json |= text_equal(*argv, "--json");
    return -1;
}

void args_free(struct args *args) {
    free(args->group);
    free(args->words);
    free(args->given);
}

/* ---- Reading the result ---- */

static const struct given_option *last_given(const struct args *args, const char *name) {
    const struct command_option *option = find_option(args->command, name, 0);
    assert(option);
    for (size_t i = args->given_count; i-- > 0;)
        if (args->given[i].option == option) return &args->given[i];
    return NULL;
}

bool args_flag(const struct args *args, const char *name) { return last_given(args, name) != NULL; }

const char *args_value(const struct args *args, const char *name, const char *fallback) {
    const struct given_option *given = last_given(args, name);
    return given ? given->value : fallback;
}

const char **args_values(const struct args *args, const char *name) {
    const char **values = mem_alloc(args->given_count + 1, sizeof *values);
    for (size_t i = 0, count = 0; i < args->given_count; i++)
        if (text_equal(args->given[i].option->name, name)) values[count++] = args->given[i].value;
    return values;
}

const char **args_list(const struct args *args, const char *name, char **ret_text) {
    scoped(drop_mem) const char **values = args_values(args, name);
    char *rest = *ret_text = output_join(values, ",");
    const char **items = mem_alloc(strlen(rest) + 1, sizeof *items);
    size_t count = 0;
    for (char *item; (item = strsep(&rest, ", "));)
        if (item[0]) items[count++] = item;
    return items;
}

int args_number(const struct args *args, const char *name, unsigned min, unsigned max, unsigned *ret_value,
                struct err *err) {
    const char *text = args_value(args, name, NULL);
    uint64_t value;
    if (!text) return 0;
    if (!text_parse_u64(text, &value) || value < min || value > max)
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "--%s is \"%.60s\"; give a whole number from %u to %u", name, text,
                       min, max);
    *ret_value = (unsigned)value;
    return 0;
}
