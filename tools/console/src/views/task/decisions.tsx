// What a task's owner can do with it.
import { useState } from "preact/hooks";
import type { Review, Task } from "sdk/generated/types.js";
import { useMay } from "../../api/session.js";
import { MINUTE, moment } from "../../format.js";
import { Action, Field, Notice } from "../../ui/form.js";

/** By the reason that it gives: a budget's field, what to call it, and its value for what was typed. */
const BUDGETS: Record<string, [string, (typed: string) => object] | undefined> = {
  TIME_BUDGET: ["New budget of minutes, in all", (typed) => ({ timeMs: Number(typed) * MINUTE })],
  MONEY_BUDGET: ["New budget of money, in all", (amount) => ({ amount })],
  MODEL_TOKEN_BUDGET: ["New budget of model tokens, in all", (typed) => ({ modelTokens: Number(typed) })],
  TOOL_CALL_BUDGET: ["New budget of tool calls, in all", (typed) => ({ toolCalls: Number(typed) })],
};

function Link({ task }: { task: string }) {
  const [made, setMade] = useState<Review>();
  return (
    <>
      <Action
        label="Make a link"
        ask="A link for a reviewer"
        run={async (api, field) => {
          setMade((await api.review.create({ task, reviewer: field("reviewer") })).review);
        }}
      >
        <p>Whoever has it can see this task, use its app and comment.</p>
        <Field label="Reviewer's name" name="reviewer" hint="Default: whichever they give" />
      </Action>
      {made && (
        <Notice
          title="Send this link"
          onClose={() => {
            setMade(undefined);
          }}
        >
          <p>
            It is shown only this once. It works until {moment(made.expireTime ?? 0)}, and no longer than the token that
            you signed in with; <code>bothy task review</code> makes one from your key.
          </p>
          <code class="secret">{made.url}</code>
          <Action label="Copy" look="primary" run={() => navigator.clipboard.writeText(made.url)} />
        </Notice>
      )}
    </>
  );
}

export function Decisions({ task: { id: task, state, blockers, stopReason, workspace } }: { task: Task }) {
  const mayChange = useMay("write"),
    inReview = state === "review",
    spent = BUDGETS[stopReason];
  return (
    <>
      <Link task={task} />
      {state === "running" && mayChange && (
        <Action label="Stop" ask="Stop this task?" run={(api) => api.task.stop({ task })}>
          <p>The processes of {workspace} end, and the report is made.</p>
        </Action>
      )}
      {inReview && mayChange && (
        <Action label="Roll back" look="danger" ask="Roll this task back?" run={(api) => api.task.rollback({ task })}>
          <p>
            The disk of {workspace} goes back to how it was when the task began. All that was written since is lost,
            whoever wrote it.
          </p>
        </Action>
      )}
      {inReview && (
        <Action
          label="Ask for a revision"
          ask="What should change?"
          run={(api, field) =>
            api.task.revise({ task, message: field("message"), budget: spent?.[1](field("budget")) })
          }
        >
          <Field label="For the agent" name="message" kind="lines" required />
          {spent && <Field label={spent[0]} name="budget" kind="number" required />}
        </Action>
      )}
      {inReview && blockers.length > 0 && (
        <Action
          label="Waive"
          ask="Waive what blocks it?"
          run={(api, field) => api.task.waive({ task, reason: field("reason") })}
        >
          <ul>
            {blockers.map((each) => (
              <li key={each}>{each}</li>
            ))}
          </ul>
          <Field label="Why that is all right" name="reason" kind="lines" required hint="It is kept with your name." />
        </Action>
      )}
      {inReview && blockers.length === 0 && (
        <Action label="Accept" look="primary" run={(api) => api.task.accept({ task })} />
      )}
    </>
  );
}
