/* A command of the CLI: one row says how it is typed, what its help says, and what runs it.
 * Every command also takes --help and --json. Options may stand before or after its words. */
#pragma once

#include "common/base/err.h"

#include <stdbool.h>
#include <stddef.h>

/* The exit status of every failure of bothy's own, usage errors too. */
#define EXIT_BOTHY_FAILED 125

/* A table of them ends with a zeroed row. */
struct command_option {
    const char *name;  /* "dir", typed as `--dir D` or `--dir=D` */
    const char *value; /* "DIR", for the help. NULL for a flag. */
    const char *help;  /* "the cluster's directory (default /var/lib/bothy)" */
    char letter;       /* 'i' for -i, or 0. */
};

/* A parsed command line. Its strings are borrowed from main's. */
struct args {
    const struct command *command;
    char *group; /* The words of the command's name that were typed. */
    bool json, help;
    const char **words; /* The positional words; ends with NULL. */
    size_t word_count;
    const char *const *argv; /* What a command that `takes_argv` is to run; ends with NULL. */
    struct given_option *given;
    size_t given_count;
};

/* Whom a client of the API acts for, which gives it options of its own. */
enum audience {
    FOR_THIS_MACHINE,
    FOR_A_TENANT,   /* --tenant */
    FOR_ANY_TENANT, /* --tenant and --all-tenants */
    FOR_THE_OPERATOR,
};

struct session;

struct command {
    const char *name;                     /* "up", "admin tenant create" */
    const char *words;                    /* "NAME PORT", for the help and for errors. NULL if it takes none. */
    const char *summary;                  /* "start the cluster on this machine" */
    const char *details;                  /* More lines for its --help, each ending in a newline. May be NULL. */
    const struct command_option *options; /* May be NULL. */
    size_t words_min, words_max;
    bool takes_argv;             /* Its words are followed by a program and its arguments. */
    const char *instead_of_argv; /* An option that stands for those. May be NULL. */
    bool hidden;                 /* Neither listed nor suggested. */
    /* Returns the exit status; or -1, and the caller reports *err, as JSON if asked, and exits with 125. */
    int (*run)(const struct args *args, struct err *err);
    /* In its place, for a client of the API, which fails into its session's `err`. */
    int (*call)(struct session *session, const struct args *args);
    enum audience audience;
};

#define ONE_WORD(name) .words = (name), .words_min = 1, .words_max = 1
#define TWO_WORDS(names) .words = (names), .words_min = 2, .words_max = 2

/* A heading of the help, and the commands beneath it. Both lists end with NULL. */
struct section {
    const char *title;
    const struct command *const *commands;
};

/* `name` must be one of the command's options. No value is empty. */
bool args_flag(const struct args *args, const char *name);
const char *args_value(const struct args *args, const char *name, const char *fallback); /* The last one given. */
/* Every value given, ending with NULL. The caller frees the array. */
const char **args_values(const struct args *args, const char *name);
/* The same, with each cut at its commas. They lie in *ret_text, which the caller frees too. */
const char **args_list(const struct args *args, const char *name, char **ret_text);
/* A whole number from min to max. An option that was not given leaves *ret_value as it was. */
int args_number(const struct args *args, const char *name, unsigned min, unsigned max, unsigned *ret_value,
                struct err *err);
