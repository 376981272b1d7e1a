import { useContext, useState } from "preact/hooks";
import type { CommentAnchor, Task, TaskComment } from "sdk/generated/types.js";
import { SessionContext } from "../../api/session.js";
import { Action, Field, Form } from "../../ui/form.js";
import type { Run } from "../../ui/form.js";
import { Badge, Empty, When } from "../../ui/parts.js";
import type { Review } from "./parts.js";

const NAME_KEY = "bothy.reviewer";

export const isOpenToComments = ({ closeTime }: Task): boolean => !closeTime;

interface NewCommentProps {
  task: Task;
  label: string;
  /** With neither, the writer may name a page, which starts as `page`. */
  anchor?: Partial<CommentAnchor>;
  replyTo?: number;
  page?: string;
  onClose?: () => void;
}

export function NewComment({ task, label, anchor, replyTo, page, onClose }: NewCommentProps) {
  const isGuest = !useContext(SessionContext),
    name = localStorage.getItem(NAME_KEY) ?? "";
  const send: Run = (api, field) => {
    if (field("author")) localStorage.setItem(NAME_KEY, field("author"));
    const about = anchor ?? (field("page") ? { page: field("page") } : undefined);
    return api.comment.create({ task: task.id, text: field("text"), anchor: about, replyTo, author: field("author") });
  };
  return (
    <Form submit={replyTo ? "Reply" : "Comment"} run={send} onClose={onClose}>
      <Field label={label} name="text" kind="lines" required takesFocus={onClose !== undefined} />
      <div class="row halves">
        {!anchor && !replyTo && (
          <Field key={page} label="About the page" name="page" initial={page} hint="Empty for the whole task" />
        )}
        {isGuest && <Field label="Your name" name="author" initial={name} hint="Unless the link names you" />}
      </div>
    </Form>
  );
}

export function placeOf({ page, path, line, before }: CommentAnchor): string {
  return page ? `page ${page}` : line ? `${path}, ${before ? "old " : ""}line ${line}` : path;
}

export function Thread({ first, review: { task, comments } }: { first: TaskComment; review: Review }) {
  const [isReplying, setReplying] = useState(false),
    { number, anchor, resolved } = first,
    place = anchor && placeOf(anchor);
  return (
    <article class="card stack thread">
      {(place || resolved) && (
        <div class="row spread">
          <code>{place}</code>
          {resolved && <Badge state="resolved" />}
        </div>
      )}
      {comments
        .filter((each) => each === first || each.replyTo === number)
        .map((each) => (
          <div key={each.number}>
            <div class="row">
              <strong>{each.author}</strong>
              {each.authorKind !== "person" && <Badge state={each.authorKind === "agent" ? "agent" : "by a link"} />}
              <span class="muted">
                <When time={each.createTime} />
                {each.round !== task.round && `, in round ${each.round}`}
              </span>
            </div>
            <p class="prose">{each.text}</p>
          </div>
        ))}
      {isOpenToComments(task) &&
        (isReplying ? (
          <NewComment
            task={task}
            label="Your reply"
            replyTo={number}
            onClose={() => {
              setReplying(false);
            }}
          />
        ) : (
          <div class="row">
            <button
              onClick={() => {
                setReplying(true);
              }}
            >
              Reply
            </button>
            <Action
              label={resolved ? "Reopen" : "Resolve"}
              run={(api) => api.comment.resolve({ task: task.id, comment: number, reopen: resolved })}
            />
          </div>
        ))}
    </article>
  );
}

export function Comments({ review, page }: { review: Review; page?: string }) {
  const { task, comments } = review,
    firsts = comments.filter(({ replyTo }) => !replyTo).reverse();
  return (
    <div class="stack">
      {isOpenToComments(task) && (
        <div class="card">
          <NewComment task={task} label="Your comment" page={page} />
        </div>
      )}
      {firsts.map((first) => (
        <Thread key={first.number} first={first} review={review} />
      ))}
      {firsts.length === 0 && (
        <Empty title="No comments">
          {isOpenToComments(task) && "To comment on a line, choose its number under Changes."}
        </Empty>
      )}
    </div>
  );
}
