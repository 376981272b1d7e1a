/* `bothy file search` and `file watch`. */
#include "tools/cli/remote/commands.h"
#include "tools/cli/remote/session.h"
#include "tools/cli/remote/values.h"

#include <inttypes.h>

/* As grep's. */
#define EXIT_NO_MATCH 1

/* clang-format off */
#define EXCLUDE_OPTION { "exclude", "GLOB", "pass over these names, such as node_modules; may be repeated", 0 }
/* clang-format on */

static void print_match(const void *item) {
    const struct bothy_file_match *match = item;
    scoped(drop_mem) char *path = mem_strdup(match->path);
    text_make_printable(path);
    (void)fputs(path, stdout);
    if (match->line_number) printf(":%" PRIu64 ":", match->line_number);
    output_text(match->line, match->line_size);
    putchar('\n');
}

static int on_match(void *session, const struct bothy_file_match *match) {
    return session_item(session, match, print_match);
}

static int search(struct session *session, const struct args *args) {
    scoped(drop_mem) const char **include = args_values(args, "include");
    scoped(drop_mem) const char **exclude = args_values(args, "exclude");
    struct bothy_search_options options = { .size = sizeof options,
                                            .user = args_value(args, "user", NULL),
                                            .pattern = args->words[1],
                                            .include = include,
                                            .exclude = exclude,
                                            .literal = args_flag(args, "literal"),
                                            .ignore_case = args_flag(args, "ignore-case") };
    if (refuse_empty_words(args, session->err) < 0 ||
        args_number(args, "max", 1, UINT32_MAX, &options.max_matches, session->err) < 0)
        return -1;
    const struct bothy_searched *searched =
        ASK(session, bothy_file_search, args->words[0], args_value(args, "in", NULL), &options, on_match, session);
    if (!searched) return -1;
    if (searched->truncated && args->json) output_json(json_pack("{sb}", "truncated", true));
    if (searched->truncated && !args->json)
        output_note("bothy: there are more than these %" PRIu64 " matches; narrow the search, or raise --max",
                    searched->match_count);
    return searched->match_count ? 0 : EXIT_NO_MATCH;
}

const struct command file_search_command = {
    .name = "file search",
    .words = "NAME [REGEX]",
    .summary = "find lines by content, or files by name",
    .details = "  bothy file search dev 'TODO|FIXME' --in src --exclude node_modules\n"
               "  bothy file search dev --include '*.py'\n\n"
               "Prints PATH:NUMBER:LINE for each line that matches the POSIX extended regular expression, or without\n"
               "one each path. Binary files have no lines. The exit status is 1 if nothing matched.\n",
    .options =
        (const struct command_option[]){
            { "in", "PATH", "search this file or directory (default /workspace)", 0 },
            { "include", "GLOB", "only these names, such as '*.py'; may be repeated", 0 },
            EXCLUDE_OPTION,
            { "literal", NULL, "REGEX is plain text", 'F' },
            { "ignore-case", NULL, "match capitals and small letters alike", 'i' },
            { "max", "N", "stop after so many matches (default 1000)", 0 },
            USER_OPTION,
            { 0 },
        },
    .words_min = 1,
    .words_max = 2,
    .call = search,
    .audience = FOR_A_TENANT,
};

static void print_event(const void *item) {
    const struct bothy_file_event *event = item;
    output_line("%s %s%s%s%s", event->type, event->old_path, event->old_path[0] ? " -> " : "", event->path,
                event->directory ? "/" : "");
}

static int on_event(void *context, const struct bothy_file_event *event) {
    struct session *session = context;
    if (event) return session_item(session, event, print_event);
    session->json ? output_json(json_pack("{sb}", "watching", true)) : output_note("bothy: watching");
    return session_flush(session);
}

static int watch(struct session *session, const struct args *args) {
    scoped(drop_mem) const char **exclude = args_values(args, "exclude");
    struct bothy_watch_options options = { sizeof options, args_value(args, "user", NULL), exclude,
                                           args_flag(args, "recursive") };
    if (refuse_empty_words(args, session->err) < 0) return -1;
    return session_check(session, bothy_file_watch(session->client, args->words[0], args->words[1], &options, on_event,
                                                   session, &session->error));
}

const struct command file_watch_command = {
    .name = "file watch",
    .words = "NAME [PATH]",
    .summary = "print changes to files as they happen",
    .details =
        PATH_HELP "It says on stderr when the watch is in place, and does not keep the workspace awake. `overflowed`\n"
                  "means that changes came too fast, and some were lost.\n",
    .options =
        (const struct command_option[]){
            { "recursive", NULL, "every directory beneath it too", 'r' }, EXCLUDE_OPTION, USER_OPTION, { 0 } },
    .words_min = 1,
    .words_max = 2,
    .call = watch,
    .audience = FOR_A_TENANT,
};
