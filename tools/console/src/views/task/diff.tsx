import { Fragment } from "preact";
import { useMemo, useState } from "preact/hooks";
import type { FileChange, TaskChange } from "sdk/generated/types.js";
import { ONCE, useLoad } from "../../api/load.js";
import { bytes, decode, plural } from "../../format.js";
import { More, useMore } from "../../ui/more.js";
import { Badge, Empty, Loaded } from "../../ui/parts.js";
import { isOpenToComments, NewComment, Thread } from "./comments.js";
import type { Review } from "./parts.js";
import { readPatch } from "./patch.js";
import type { Line } from "./patch.js";

const OPEN_FILES_MAX = 10,
  OPEN_BYTES_MAX = 64 << 10;
const NO_PATCH: Record<string, string | undefined> = {
  BINARY: "It is not text.",
  TOO_BIG: "It is too big to show.",
  TOO_MANY: "There are too many changes to show each.",
};

/** What a patch does not show. */
function described({ before, after, noPatchReason }: FileChange): string {
  const sides = [before, after].flatMap((side) => (side ? [side] : []));
  const told = sides.map(({ type, mode, uid, gid, linkTarget }) =>
    linkTarget ? `a link to ${linkTarget}` : `${type}, mode ${mode.toString(8)}, owner ${uid}:${gid}`,
  );
  const isOrdinary = sides.every(({ type }) => type === "regular") && new Set(told).size === 1;
  const sizes =
    noPatchReason &&
    `${NO_PATCH[noPatchReason] ?? noPatchReason} ${sides.map((side) => bytes(side.sizeBytes)).join(" → ")}`;
  return `${isOrdinary ? "" : told.join(" → ")} ${sizes}`.trim();
}

/** A file is one stop for Tab, and the arrow keys go from line to line. */
function step(event: KeyboardEvent): void {
  const by = { ArrowDown: 1, ArrowUp: -1 }[event.key],
    target = event.target as HTMLElement;
  if (!by || !target.matches(".at")) return;
  const all = [...(event.currentTarget as HTMLElement).querySelectorAll<HTMLElement>("button.at")];
  event.preventDefault();
  all[all.indexOf(target) + by]?.focus();
}

function Lines({ change: { path, patch }, review }: { change: FileChange; review: Review }) {
  const lines = useMemo(() => readPatch(decode(patch)), [patch]),
    [writingAt, setWritingAt] = useState(-1),
    { task, comments } = review;
  const anchorOf = ({ before, after }: Line) => ({ path, line: after ?? before ?? 0, before: after === undefined });
  // A line's number holds only for the round in which it was given.
  const threads = comments.filter(({ anchor, round }) => anchor?.path === path && round === task.round);
  return (
    <div class="lines" onKeyDown={step}>
      {lines.map((line, at) => {
        const anchor = anchorOf(line),
          number = anchor.line;
        if (line.kind === "note")
          return (
            <div key={at} class="line note">
              <span class="at" />
              <code>{line.text}</code>
            </div>
          );
        return (
          <Fragment key={at}>
            <div class={`line ${line.kind}`}>
              <button
                class="at"
                tabIndex={at === 1 ? 0 : -1}
                disabled={!isOpenToComments(task)}
                aria-label={`Comment on ${anchor.before ? "old " : ""}line ${number}`}
                onClick={() => {
                  setWritingAt(at);
                }}
              >
                {number}
              </button>
              <code>{line.text}</code>
            </div>
            {threads
              .filter((first) => first.anchor?.line === number && first.anchor.before === anchor.before)
              .map((first) => (
                <Thread key={first.number} first={first} review={review} />
              ))}
            {writingAt === at && (
              <div class="card">
                <NewComment
                  task={task}
                  label={`Comment on line ${number}`}
                  anchor={anchor}
                  onClose={() => {
                    setWritingAt(-1);
                  }}
                />
              </div>
            )}
          </Fragment>
        );
      })}
    </div>
  );
}

function File({
  item: { change, outsideScope },
  review,
  startsOpen,
}: {
  item: TaskChange;
  review: Review;
  startsOpen: boolean;
}) {
  const [isOpen, setOpen] = useState(startsOpen),
    note = described(change);
  return (
    <details
      class="card file"
      open={isOpen}
      onToggle={(event) => {
        setOpen(event.currentTarget.open);
      }}
    >
      <summary>
        <code>{change.path}</code> <Badge state={change.type} />{" "}
        {outsideScope && <Badge state="outside the scope" tone="bad" />}
      </summary>
      {isOpen && (note || change.patch.length === 0) && <p class="muted">{note || "It is empty."}</p>}
      {isOpen && <Lines change={change} review={review} />}
    </details>
  );
}

export function Diff({ review }: { review: Review }) {
  const { id, report } = review.task,
    more = useMore();
  const load = useLoad(async (api) => (report ? api.task.getDiff({ task: id }) : null), [id, report?.time], ONCE);
  return (
    <Loaded load={load}>
      {(diff) => {
        if (!diff) return <Empty title="No report yet">The changes are listed when the agent finishes.</Empty>;
        if (diff.changes.length === 0) return <Empty title={report?.error || "Nothing changed"} />;
        return (
          <div class="stack">
            {diff.changes.slice(0, more.most).map((item, at) => (
              <File
                key={item.change.path}
                item={item}
                review={review}
                startsOpen={at < OPEN_FILES_MAX && item.change.patch.length <= OPEN_BYTES_MAX}
              />
            ))}
            <More of={diff.changes} {...more} />
            {diff.unlistedCount > 0 && (
              <p class="muted">{plural(diff.unlistedCount, "more change")} had no room here.</p>
            )}
          </div>
        );
      }}
    </Loaded>
  );
}
