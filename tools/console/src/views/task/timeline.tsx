// A task's trace, its turns and its comments, in order of time.
import type { ComponentChildren } from "preact";
import type { TaskComment, TaskTurn, TraceItem } from "sdk/generated/types.js";
import { collect } from "../../api/client.js";
import { useLoad } from "../../api/load.js";
import { bytes, clock, count, duration, moment, plural, SECOND, sentence } from "../../format.js";
import { More, useMore } from "../../ui/more.js";
import { Badge, Loaded } from "../../ui/parts.js";
import { placeOf } from "./comments.js";
import type { Review } from "./parts.js";
import { tokenCount, tokenParts } from "./report.js";

interface Entry {
  time: Date;
  kind: "turn" | "comment" | "fine" | "failed";
  head: ComponentChildren;
  text?: string;
  facts?: string;
  durationMs?: number;
}

function fromTrace(item: TraceItem): Entry {
  const { kind, result, exited, exitCode, retry, tokens, paths, pathCount } = item;
  const isRefused = !["OK", "ALLOWED", "STARTED"].includes(result),
    host = item.host + (item.port ? `:${item.port}` : "");
  const head = (
    <>
      <strong>
        {kind === "call"
          ? item.method
          : kind === "model"
            ? `Model ${item.model}`
            : `Connection to ${host || "several hosts"}`}
      </strong>
      {(isRefused || result === "STARTED") && <Badge state={result} tone={isRefused ? "bad" : "busy"} />}
      {exited && <Badge state={`exit ${exitCode}`} tone={exitCode ? "bad" : "good"} />}
      {retry > 0 && (
        <Badge state={`retry ${retry}: ${item.changedOutcome ? "another outcome" : "the same outcome"}`} tone="wait" />
      )}
      {item.principal && <span class="muted">by {item.principal}, not the agent</span>}
    </>
  );
  const facts = [
    item.durationMs !== undefined && duration(item.durationMs),
    item.requestBytes + item.responseBytes > 0 &&
      `${bytes(item.requestBytes)} sent, ${bytes(item.responseBytes)} received`,
    item.count > 1 && `${count(item.count)} times`,
    tokens && tokenCount(tokens) > 0 && `${tokenParts(tokens)}, ${kind === "model" ? "measured" : "reported"}`,
    pathCount > paths.length && plural(pathCount, "file"),
  ];
  return {
    time: item.time,
    kind: isRefused || exitCode ? "failed" : "fine",
    head,
    durationMs: item.durationMs,
    text: [item.detail, ...paths].filter(Boolean).join("\n"),
    facts: facts.filter(Boolean).join(" · "),
  };
}

const fromTurn = ({ time, state, principal, message }: TaskTurn): Entry => ({
  time,
  kind: "turn",
  head: (
    <>
      <Badge state={state} />
      {sentence(message)}
      {principal && <span class="muted">({principal})</span>}
    </>
  ),
});

const fromComment = ({ createTime, author, replyTo, anchor, text }: TaskComment): Entry => ({
  time: createTime,
  kind: "comment",
  text,
  head: (
    <span>
      <strong>{author}</strong> {replyTo ? "replied" : "commented"}
      {anchor && placeOf(anchor) && ` on ${placeOf(anchor)}`}
    </span>
  ),
});

export function Timeline({ review: { task, comments } }: { review: Review }) {
  const more = useMore();
  const load = useLoad(
    (api) => collect(api.task.listTrace({ task: task.id, pageSize: more.most }), more.most),
    [task.id, more.most],
    2 * SECOND,
  );
  return (
    <Loaded load={load}>
      {(items) => {
        const until = items.length < more.most ? undefined : items.at(-1)?.time;
        const entries = [...task.history.map(fromTurn), ...items.map(fromTrace), ...comments.map(fromComment)]
          .filter(({ time }) => !until || time <= until)
          .sort((one, other) => one.time.getTime() - other.time.getTime());
        const longestMs = entries.reduce((most, { durationMs }) => Math.max(most, durationMs ?? 0), 1);
        return (
          <>
            <ol class="card timeline">
              {entries.map(({ time, kind, head, text, facts, durationMs }, at) => (
                <li key={at} class={kind}>
                  <time class="muted" title={moment(time)}>
                    {clock(time)}
                  </time>
                  <div>
                    <div class="row">{head}</div>
                    {text && (kind === "comment" ? <p class="prose">{text}</p> : <code>{text}</code>)}
                    {facts && (
                      <div class="row muted">
                        <span class="bar">
                          <i style={{ width: `${((durationMs ?? 0) / longestMs) * 100}%` }} />
                        </span>
                        <small>{facts}</small>
                      </div>
                    )}
                  </div>
                </li>
              ))}
            </ol>
            <More of={items} {...more} />
            {task.spend.unlistedItems > 0 && (
              <p class="muted">{plural(task.spend.unlistedItems, "later item")} had no room in the trace.</p>
            )}
          </>
        );
      }}
    </Loaded>
  );
}
