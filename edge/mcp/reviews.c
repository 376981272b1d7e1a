/* The tools for a task's review. */
#include "common/base/clock.h"
#include "edge/mcp/tool.h"

#include <inttypes.h>
#include <sys/param.h>

#define WAIT_S_DEFAULT 50 /* Clients commonly give up after a minute. */
#define WAIT_S_MAX 3599

static int make_link(struct use *use) {
    scoped(drop_message) Bothy__V1__ReviewServiceCreateResponse *made =
        ASK(use, REVIEW_CREATE, "{sO* sO* sO* sO*}", "task", ARGUMENT(use, "task"), "port", ARGUMENT(use, "port"),
            "path", ARGUMENT(use, "path"), "reviewer", ARGUMENT(use, "reviewer"));
    if (made && made->review)
        SAY(use, "%s\nWhoever has it can see the task and its app, and comment, until %s.\n", made->review->url,
            clock_format(timestamp_us(made->review->expire_time)).text);
    return made ? 0 : -1;
}

static void say_comment(struct use *use, const Bothy__V1__Comment *comment) {
    const Bothy__V1__CommentAnchor *anchor = comment->anchor;
    SAY(use, "%s %u, by %s", comment->reply_to ? "  Reply" : "Comment", comment->number, comment->author);
    if (anchor) SAY(use, ", on %s%s%s", anchor->page[0] ? "the page " : "", anchor->page, anchor->path);
    if (anchor && anchor->line) SAY(use, ":%u%s", anchor->line, anchor->before ? " as it was before" : "");
    SAY(use, ": %s\n", comment->text);
}

static int await_comments(struct use *use) {
    scoped(drop_message) Bothy__V1__CommentServiceWaitResponse *got =
        ASK(use, COMMENT_WAIT, "{sO* so}", "task", ARGUMENT(use, "task"), "timeout",
            json_sprintf("%" PRIu64 ".001s", MIN(use_number(use, "wait_seconds", WAIT_S_DEFAULT), WAIT_S_MAX)));
    if (!got || !got->task) return -1;
    say_task(use, got->task);
    for (size_t i = 0; i < got->n_comments; i++) say_comment(use, got->comments[i]);
    bool is_in_review = got->task->state == BOTHY__V1__TASK_STATE__TASK_STATE_REVIEW;
    SAY(use, "%s\n",
        got->task->close_time ? "It is closed, so there is nothing more to do."
        : !got->n_comments    ? "No comment has come. Call this again to wait on."
        : is_in_review        ? "Answer each with reply_to_comment. To change anything, call revise_task first."
                              : "Answer each with reply_to_comment, and then call finish_task.");
    return 0;
}

static int reply(struct use *use) {
    if (!use_number(use, "comment", 0))
        return err_set(&use->err, ERR_INVALID_ARGUMENT, 0, "comments are numbered from 1");
    if (TELL(use, COMMENT_CREATE, "{sO* sO sO sb}", "task", ARGUMENT(use, "task"), "reply_to", ARGUMENT(use, "comment"),
             "text", ARGUMENT(use, "text"), "resolve", use_flag(use, "resolve")) < 0)
        return -1;
    SAY(use, "%s\n", use_flag(use, "resolve") ? "Answered and resolved." : "Answered.");
    return 0;
}

static int comment(struct use *use) {
    scoped(drop_message) Bothy__V1__CommentServiceCreateResponse *made = ASK(
        use, COMMENT_CREATE, "{sO* sO s{sO* sO* sO*}}", "task", ARGUMENT(use, "task"), "text", ARGUMENT(use, "text"),
        "anchor", "page", ARGUMENT(use, "page"), "path", ARGUMENT(use, "path"), "line", ARGUMENT(use, "line"));
    if (made && made->comment) say_comment(use, made->comment);
    return made ? 0 : -1;
}

/* clang-format off */
const struct tool review_tools[] = {
    { "review_link",
      "Gives a link by which a person with no account sees a task's live app beside its diff and report, and comments.",
      PARAMETERS(TASK_PARAMETER,
                 { "port", TAKES_NUMBER, "The app's. Default the first that has a URL." },
                 { "path", TAKES_TEXT, "The page that it opens. Default /." },
                 { "reviewer", TAKES_TEXT, "Whom it is for." }),
      METHOD_REVIEW_CREATE, ONLY_ADDS, make_link },
    { "wait_for_comments", "Waits until a task has comments that need an answer, or is closed, and gives them.",
      PARAMETERS(TASK_PARAMETER, { "wait_seconds", TAKES_NUMBER, "Default 50." }),
      METHOD_COMMENT_WAIT, ONLY_READS, await_comments },
    { "reply_to_comment", "Answers a comment, and resolves it if it has been dealt with.",
      PARAMETERS({ "comment", TAKES_NUMBER, "Its number.", true },
                 { "text", TAKES_TEXT, "What you did, or why not.", true },
                 { "resolve", TAKES_FLAG, "Default false." },
                 TASK_PARAMETER),
      METHOD_COMMENT_CREATE, ONLY_ADDS, reply },
    { "add_comment", "Begins a thread about a task, a page of its app, or a line of its diff.",
      PARAMETERS({ "text", TAKES_TEXT, "What is to be said.", true },
                 { "page", TAKES_TEXT, "A path of the app, such as /pricing." },
                 { "path", TAKES_TEXT, "Instead of page: a file." },
                 { "line", TAKES_NUMBER, "Of that file." },
                 TASK_PARAMETER),
      METHOD_COMMENT_CREATE, ONLY_ADDS, comment },
    { 0 },
};
/* clang-format on */
