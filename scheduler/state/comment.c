#include "scheduler/state/comment.h"

#include <stdio.h>

#define AUTHOR_KIND(name) BOTHY__V1__AUTHOR_KIND__AUTHOR_KIND_##name

typedef Bothy__V1__CommentAnchor Anchor;

struct key comments_prefix(const StoredTask *task) { return state_project_key(task->tenant, task->name, ""); }

static struct key name_of(const StoredTask *task, uint32_t number) {
    struct short_text digits;
    (void)snprintf(digits.text, sizeof digits.text, "%04u", number);
    return state_key(task->name, digits.text);
}

static const StoredComment *find_thread(const struct state *state, const StoredTask *task, uint32_t number,
                                        struct err *err) {
    const StoredComment *found =
        state_get(state, KIND_COMMENT, state_key(task->tenant, name_of(task, number).text).text);
    if (found && found->comment->reply_to)
        found =
            state_get(state, KIND_COMMENT, state_key(task->tenant, name_of(task, found->comment->reply_to).text).text);
    if (!found)
        err_set(err, ERR_COMMENT_NOT_FOUND, 0, "the task has no comment %u; `bothy task comments` lists them", number);
    return found;
}

static const StoredTask *recount(struct state *state, const StoredTask *stored, uint32_t added) {
    StoredTask changed = *stored;
    Task task = *stored->task;
    struct key prefix = comments_prefix(stored);
    task.open_comments = 0;
    MAP_FOREACH_PREFIX(entry, &state->tables[KIND_COMMENT], prefix.text) {
        const Comment *comment = ((const StoredComment *)entry->value)->comment;
        task.open_comments += !comment->reply_to && !comment->resolved;
    }
    changed.task = &task;
    changed.comment_count += added;
    return state_put(state, KIND_TASK, &changed);
}

static const char *author_of(const struct actor *actor, const char *given) {
    if (!actor->token->review) return actor->asker.name.text;
    return actor->token->name[0] ? actor->token->name : given[0] ? given : "reviewer";
}

static int check_anchor(const Anchor *anchor, struct err *err) {
    if (task_check_text("anchor.page", anchor->page, ANCHOR_BYTES_MAX, false, err) < 0 ||
        task_check_text("anchor.path", anchor->path, ANCHOR_BYTES_MAX, false, err) < 0)
        return -1;
    if (anchor->page[0] && anchor->page[0] != '/')
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "a page is a path of the app; write it like /pricing");
    if (anchor->path[0] ? !anchor->page[0] : !anchor->line && !anchor->before) return 0;
    return err_set(err, ERR_INVALID_ARGUMENT, 0, "anchor a comment to a `page`, or to a `path` and perhaps its `line`");
}

static int check_request(struct state *state, const StoredTask *task,
                         const Bothy__V1__CommentServiceCreateRequest *request, struct err *err) {
    if (task_check_open(task->task, err) < 0 ||
        task_check_text("text", request->text, TASK_TEXT_BYTES_MAX, true, err) < 0 ||
        name_check_text("an author's name", request->author, err) < 0 ||
        (request->anchor && check_anchor(request->anchor, err) < 0))
        return -1;
    if (request->reply_to ? request->anchor && (request->anchor->page[0] || request->anchor->path[0])
                          : request->resolve)
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "`anchor` goes with a new thread, and `resolve` with a reply");
    if (task->comment_count >= TASK_COMMENTS_MAX)
        return err_set(err, ERR_RESOURCE_EXHAUSTED, 0, "a task has at most %d comments; start another",
                       TASK_COMMENTS_MAX);
    if (state_account(state, task->tenant)->counts[KIND_COMMENT] < COMMENTS_MAX) return 0;
    return err_set(err, ERR_RESOURCE_EXHAUSTED, 0, "a tenant has at most %d comments; delete old tasks", COMMENTS_MAX);
}

/* `last` has who had the last word. */
static const StoredComment *set_thread(struct state *state, const StoredComment *thread, const StoredComment *last,
                                       const char *resolver) {
    StoredComment changed = *thread;
    Comment first = *thread->comment;
    first.resolved = resolver != NULL;
    first.resolver = (char *)(resolver ?: "");
    changed.comment = &first;
    changed.last_token_id = last->last_token_id;
    changed.last_by_agent = last->last_by_agent;
    return state_put(state, KIND_COMMENT, &changed);
}

static StoredComment word_of(const struct actor *actor) {
    StoredComment stored = BOTHY__INTERNAL__V1__STORED_COMMENT__INIT;
    stored.last_token_id = actor->token->id;
    stored.last_by_agent = !actor->is_person && !actor->token->review;
    return stored;
}

const StoredComment *comment_add(struct state *state, const StoredTask **task, const struct actor *actor,
                                 const Bothy__V1__CommentServiceCreateRequest *request, struct err *err) {
    const StoredComment *thread = NULL;
    if (check_request(state, *task, request, err) < 0 ||
        (request->reply_to && !(thread = find_thread(state, *task, request->reply_to, err))))
        return NULL;
    Google__Protobuf__Timestamp now = timestamp_from_us(actor->asker.now_us);
    Anchor anchor = request->anchor ? *request->anchor : (Anchor)BOTHY__V1__COMMENT_ANCHOR__INIT;
    scoped(drop_mem) char *path = anchor.path =
        mem_printf("%s%s", anchor.path[0] && anchor.path[0] != '/' ? "/workspace/" : "", anchor.path);
    StoredComment stored = word_of(actor);
    Comment comment = BOTHY__V1__COMMENT__INIT;
    comment.number = (*task)->comment_count + 1;
    comment.reply_to = thread ? thread->comment->number : 0;
    comment.author = (char *)author_of(actor, request->author);
    comment.author_kind = actor->token->review ? AUTHOR_KIND(LINK)
                          : actor->is_person   ? AUTHOR_KIND(PERSON)
                                               : AUTHOR_KIND(AGENT);
    comment.text = request->text;
    comment.anchor = anchor.page[0] || anchor.path[0] ? &anchor : NULL;
    comment.round = (*task)->task->round;
    comment.create_time = &now;
    /* A thread is a request to the agent, even if another agent begins it. */
    stored.last_by_agent &= thread || actor->is_own;
    struct key name = name_of(*task, comment.number);
    stored.tenant = (*task)->tenant;
    stored.name = name.text;
    stored.comment = &comment;
    if (thread) set_thread(state, thread, &stored, request->resolve ? comment.author : NULL);
    const StoredComment *added = state_put(state, KIND_COMMENT, &stored);
    *task = recount(state, *task, 1);
    task_announce(state, (*task)->task, "commented", "");
    return added;
}

const StoredComment *comment_resolve(struct state *state, const StoredTask **task, const struct actor *actor,
                                     uint32_t number, bool resolves, struct err *err) {
    const StoredComment *thread = find_thread(state, *task, number, err);
    if (!thread || task_check_open((*task)->task, err) < 0) return NULL;
    if ((bool)thread->comment->resolved == resolves) return thread;
    StoredComment last = word_of(actor);
    thread = set_thread(state, thread, &last, resolves ? author_of(actor, "") : NULL);
    *task = recount(state, *task, 0);
    return thread;
}

size_t comments_awaiting(const struct state *state, const StoredTask *task, const char *token_id,
                         Comment *out[TASK_COMMENTS_MAX]) {
    const StoredComment *all[TASK_COMMENTS_MAX];
    size_t count = 0, found = 0;
    struct key prefix = comments_prefix(task);
    MAP_FOREACH_PREFIX(entry, &state->tables[KIND_COMMENT], prefix.text)
        if (count < TASK_COMMENTS_MAX) all[count++] = entry->value;
    for (size_t i = 0; i < count; i++) {
        const Comment *first = all[i]->comment;
        if (first->reply_to || first->resolved || all[i]->last_by_agent || text_equal(all[i]->last_token_id, token_id))
            continue;
        for (size_t j = i; j < count; j++) {
            if (j > i && all[j]->comment->reply_to != first->number) continue;
            if (out) out[found] = all[j]->comment;
            found++;
        }
    }
    return found;
}

void comments_forget(struct state *state, const StoredTask *task) {
    struct key prefix = comments_prefix(task);
    MAP_FOREACH_PREFIX(entry, &state->tables[KIND_COMMENT], prefix.text)
        state_remove(state, KIND_COMMENT, entry->value);
}
