/* The commands of `bothy task` for its review: links and comments. */
#include "common/base/clock.h"
#include "tools/cli/remote/task.h"

#include "tools/cli/remote/opener.h"
#include <limits.h>

static void print_url(const void *review) { output_line("%s", ((const struct bothy_review *)review)->url); }

static int make_link(struct session *session, const struct args *args) {
    struct bothy_review_options options = { sizeof options, args_value(args, "for", NULL),
                                            .route = args_value(args, "route", NULL),
                                            .path = args_value(args, "path", NULL) };
    if (port_from_args(args, "port", &options.port, session->err) < 0 ||
        duration_from_args(args, "lifetime", &options.lifetime_ms, session->err) < 0)
        return -1;
    return session_show(session, ASK(session, bothy_review_create, args->words[0], &options), print_url);
}

const struct command task_review_command = {
    .name = "task review",
    .summary = "print a link that shows a task's live app, diff and report, and takes comments",
    .details = "Whoever has it needs no account, and can do nothing else.\n" OWN_TASK_HELP,
    OPTIONS({ "for", "NAME", "the name under its comments (default whichever the reviewer gives)", 0 },
            { "port", "PORT", "the app's (default the workspace's first route)", 0 },
            { "route", "ROUTE", "instead of a port: a route's name", 0 },
            { "path", "PATH", "the page that it opens on (default /)", 0 },
            { "lifetime", "TIME", "how long it works (default 7d)", 0 }),
    TASK_WORD,
    .call = make_link,
    .audience = FOR_A_TENANT,
};

static int open_app(struct session *session, const struct args *args) {
    const struct bothy_review_app *app = ASK(session, bothy_review_open_app, args->words[0]);
    if (!app) return -1;
    scoped(drop_mem) char *url = mem_printf("%s/?bothy_share=%s", app->url, app->secret);
    session->json ? output_json(json_pack("{ss}", "url", url)) : output_line("%s", url);
    if (!args_flag(args, "print")) opener_open(url);
    return 0;
}

const struct command task_open_command = {
    .name = "task open",
    .summary = "open a task's app in a browser",
    OPTIONS({ "print", NULL, "only print the link", 0 }),
    TASK_WORD,
    .call = open_app,
    .audience = FOR_A_TENANT,
};

static void add_link(struct table *table, const void *item) {
    const struct bothy_review *review = item;
    table_add(table, "%s", review->id);
    table_add(table, "%s", review->reviewer[0] ? review->reviewer : "-");
    table_add(table, "%s", review->principal);
    table_add(table, "%s", expiry_text(review->expire_time_us, clock_wall_us()).text);
}

static int links(struct session *session, const struct args *args) {
    return session_list(session, ASK(session, bothy_review_list, args->words[0]), "ID FOR BY EXPIRES", add_link);
}

const struct command task_links_command = { .name = "task links",
                                            .summary = "list a task's review links",
                                            .details = OWN_TASK_HELP,
                                            TASK_WORD,
                                            .call = links,
                                            .audience = FOR_A_TENANT };

static int revoke_link(struct session *session, const struct args *args) {
    return session_revoked(session, ASK(session, bothy_review_revoke, args->words[0]));
}

const struct command task_unlink_command = { .name = "task unlink",
                                             .summary = "revoke a review link, by its id or by the link itself",
                                             ONE_WORD("LINK"),
                                             .call = revoke_link,
                                             .audience = FOR_A_TENANT };

static void print_comment(const struct bothy_comment *comment) {
    scoped(buf_free) struct buf place = { 0 };
    const char *indent = comment->reply_to ? "    " : "";
    if (comment->page[0] || comment->path[0])
        buf_printf(&place, ", on %s%s%s", comment->page[0] ? "the page " : "", comment->page, comment->path);
    if (comment->line) buf_printf(&place, ":%u%s", comment->line, comment->before ? " as it was" : "");
    output_line("%s#%u %s (%s)%s%s", indent, comment->number, comment->author, comment->author_kind, buf_cstr(&place),
                comment->resolved ? ", resolved" : "");
    scoped(drop_mem) char *text = mem_strdup(comment->text);
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));)
        output_line("%s  %.*s", indent, (int)strlen(line) - (line[0] && line[strlen(line) - 1] == '\r'), line);
}

static void print_threads(const void *result) {
    const struct bothy_comment_list *list = result;
    for (size_t i = 0; i < list->count; i++)
        for (size_t j = i; !list->items[i]->reply_to && j < list->count; j++)
            if (j == i || list->items[j]->reply_to == list->items[i]->number) print_comment(list->items[j]);
}

static void print_feedback(const void *result) {
    const struct bothy_feedback *feedback = result;
    for (const struct bothy_comment *const *each = feedback->comments; *each; each++) print_comment(*each);
    if (!feedback->comments[0])
        output_note("bothy: no comment waits for an answer; the task's state is %s", feedback->task->state);
}

static int comments(struct session *session, const struct args *args) {
    uint64_t timeout_ms = 0;
    if (duration_from_args(args, "timeout", &timeout_ms, session->err) < 0) return -1;
    if (args_flag(args, "wait") || timeout_ms)
        return session_show(session, ASK(session, bothy_comment_wait, args->words[0], timeout_ms), print_feedback);
    return session_show(session, ASK(session, bothy_comment_list, args->words[0]), print_threads);
}

const struct command task_comments_command = {
    .name = "task comments",
    .summary = "list a task's comments, or wait for those that need an answer",
    .details = OWN_TASK_HELP,
    OPTIONS({ "wait", NULL, "until a thread needs an answer, or the task closes", 0 },
            { "timeout", "TIME", "wait, but no longer than this", 0 }),
    TASK_WORD,
    .call = comments,
    .audience = FOR_A_TENANT,
};

static void print_number(const void *comment) { output_line("%u", ((const struct bothy_comment *)comment)->number); }

static int comment(struct session *session, const struct args *args) {
    struct bothy_comment_options options = { sizeof options, args_value(args, "page", NULL),
                                             args_value(args, "file", NULL), .before = args_flag(args, "before"),
                                             .resolve = args_flag(args, "resolve") };
    if (args_number(args, "line", 1, UINT_MAX, &options.line, session->err) < 0 ||
        args_number(args, "reply-to", 1, UINT_MAX, &options.reply_to, session->err) < 0)
        return -1;
    return session_show(session, ASK(session, bothy_comment_create, task_from_args(args, 1), last_word(args), &options),
                        print_number);
}

const struct command task_comment_command = {
    .name = "task comment",
    .summary = "comment on a task, a page of its app or a line of its diff; or reply",
    .details = OWN_TASK_HELP,
    OPTIONS({ "page", "PATH", "a page of the app, such as /pricing", 0 }, { "file", "PATH", "a file of the diff", 0 },
            { "line", "N", "a line of that", 0 }, { "before", NULL, "numbered as the file was before the task", 0 },
            { "reply-to", "N", "the number of a comment", 0 }, { "resolve", NULL, "and resolve its thread", 0 }),
    TASK_AND_WORD("TEXT"),
    .call = comment,
    .audience = FOR_A_TENANT,
};

static int resolve(struct session *session, const struct args *args) {
    uint64_t number;
    if (!text_parse_u64(last_word(args), &number) || number > UINT32_MAX)
        return err_set(session->err, ERR_INVALID_ARGUMENT, 0,
                       "\"%.40s\" is no comment's number; `bothy task comments` lists them", last_word(args));
    return session_show(
        session,
        ASK(session, bothy_comment_resolve, task_from_args(args, 1), (uint32_t)number, args_flag(args, "reopen")),
        NULL);
}

const struct command task_resolve_command = { .name = "task resolve",
                                              .summary = "resolve a comment's thread",
                                              .details = OWN_TASK_HELP,
                                              OPTIONS({ "reopen", NULL, "open it again instead", 0 }),
                                              TASK_AND_WORD("N"),
                                              .call = resolve,
                                              .audience = FOR_A_TENANT };
