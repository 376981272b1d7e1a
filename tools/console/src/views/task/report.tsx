import { useContext } from "preact/hooks";
import type { ModelTokens, Task, TaskReport } from "sdk/generated/types.js";
import { SessionContext } from "../../api/session.js";
import { bytes, count, decode, duration, money, pairs, plural, sentence, words } from "../../format.js";
import { href } from "../../router.js";
import { Log } from "../../ui/log.js";
import { Badge, Facts, Meter, Section, Stat } from "../../ui/parts.js";

export const tokenCount = ({ input, output, cached }: ModelTokens): number => input + output + cached;
export const tokenParts = ({ input, output, cached }: ModelTokens): string =>
  `${count(input)} in, ${count(output)} out, ${count(cached)} cached`;

function Standing({ task: { state, stopReason, stopMessage, blockers, report } }: { task: Task }) {
  return (
    <>
      {state === "running" && <div class="notice">The agent is at work. The report is made when it finishes.</div>}
      {state === "verifying" && (
        <div class="notice" role="status">
          The report is being made.
        </div>
      )}
      {state !== "running" && stopReason && stopReason !== "FINISHED" && (
        <div class="notice wait">{sentence(stopMessage)}</div>
      )}
      {blockers.length > 0 && (
        <div class="notice bad">
          <div>
            <strong>It cannot be accepted until a person waives this:</strong>
            <ul>
              {blockers.map((each) => (
                <li key={each}>{sentence(each)}</li>
              ))}
            </ul>
          </div>
        </div>
      )}
      {report?.waiver && (
        <div class="notice wait">
          <span>
            <strong>Waived by {report.waiver.principal}:</strong> {report.waiver.reason}
          </span>
        </div>
      )}
    </>
  );
}

function Findings({ task, report }: { task: Task; report: TaskReport }) {
  const { verification: checked, outsidePaths, outsideCount } = report;
  return (
    <Section title="What bothy found">
      <div class="card stack">
        <Facts
          of={{
            Changed:
              report.error ||
              `${count(report.addedCount)} added, ${count(report.modifiedCount)} modified, ${count(report.deletedCount)} deleted`,
            "Outside the scope":
              !report.error && (outsideCount ? <Badge state={plural(outsideCount, "path")} tone="bad" /> : "nothing"),
            Verification: checked && (
              <>
                <Badge state={checked.state} />{" "}
                {checked.message ||
                  (checked.durationMs !== undefined &&
                    `in ${duration(checked.durationMs)}, with status ${checked.exitCode}`)}
              </>
            ),
          }}
        />
        {outsideCount > 0 && (
          <ul>
            {outsidePaths.map((path) => (
              <li key={path}>
                <code>{path}</code>
              </li>
            ))}
            {outsideCount > outsidePaths.length && <li>and more</li>}
          </ul>
        )}
        {task.verify && checked && (
          <Log label="The verification's output" text={`$ ${task.verify}\n${decode(checked.output)}`} />
        )}
        {report.skipped.length > 0 && (
          <div>
            <span class="muted">Not checked</span>
            <ul>
              {report.skipped.map((each) => (
                <li key={each}>{sentence(each)}</li>
              ))}
            </ul>
          </div>
        )}
      </div>
    </Section>
  );
}

function Spending({ task: { spend, budget } }: { task: Task }) {
  const { measuredTokens, reportedTokens } = spend,
    priced = (amount: number | string) => money(amount, spend.currency);
  return (
    <Section title="What it spent">
      <div class="card stack">
        <div class="stats">
          <Stat name="Money">
            <Meter used={Number(spend.amount)} limit={Number(budget.amount)} format={priced} />
          </Stat>
          <Stat name="Time">
            <Meter used={spend.timeMs} limit={budget.timeMs ?? 0} format={duration} />
          </Stat>
          <Stat name="Model tokens">
            <Meter
              used={tokenCount(measuredTokens) + tokenCount(reportedTokens)}
              limit={budget.modelTokens}
              format={count}
            />
          </Stat>
          <Stat name="Tool calls">
            <Meter used={spend.toolCalls} limit={budget.toolCalls} format={count} />
          </Stat>
        </div>
        <Facts
          of={{
            "Largest costs": spend.costs
              .slice(0, 3)
              .map(({ name, amount }) => `${words(name)} ${priced(amount)}`)
              .join(", "),
            "Tokens that the gateway measured": tokenCount(measuredTokens) && tokenParts(measuredTokens),
            "Tokens that the agent reported": tokenCount(reportedTokens) && tokenParts(reportedTokens),
            "Replies with no count of tokens": spend.unmeasuredReplies,
            "Failed calls": spend.failedCalls,
            Retries:
              spend.retries && `${count(spend.retries)}, of which ${count(spend.fruitlessRetries)} changed nothing`,
            Payloads: `${bytes(spend.requestBytes)} sent, ${bytes(spend.responseBytes)} received`,
            Connections:
              spend.connections + spend.deniedConnections &&
              `${count(spend.connections)} made, ${count(spend.deniedConnections)} denied`,
          }}
        />
      </div>
    </Section>
  );
}

export function Report({ task }: { task: Task }) {
  const isMember = useContext(SessionContext) !== undefined,
    { egress } = task;
  return (
    <>
      <Standing task={task} />
      {task.report && <Findings task={task} report={task.report} />}
      {(task.summary || task.notes.length > 0) && (
        <Section title="What the agent says">
          <div class="card stack">
            {task.summary && <p class="prose">{task.summary}</p>}
            {task.notes.map(({ kind, text }, at) => (
              <p key={at} class="prose">
                <Badge state={kind} tone={kind === "skipped" ? "wait" : undefined} /> {text}
              </p>
            ))}
          </div>
        </Section>
      )}
      <Spending task={task} />
      <Section title="What it was given">
        <div class="card">
          <Facts
            of={{
              Outcome: task.outcome,
              "It stops when": task.stopCondition,
              Owner: task.owner,
              Workspace: isMember ? (
                <a href={href(["workspaces", task.workspaceId])}>{task.workspace}</a>
              ) : (
                task.workspace
              ),
              "It may change": <code>{task.scope.join(" ")}</code>,
              Ignored: task.ignore.length && (
                <details>
                  <summary>{plural(task.ignore.length, "pattern")}</summary>
                  <code>{task.ignore.join(" ")}</code>
                </details>
              ),
              "It may reach":
                [...(egress?.allow ?? []), ...(egress?.secrets ?? []).map((name) => `the hosts of ${name}`)].join(
                  ", ",
                ) || "nothing",
              Round: task.round,
              Labels: pairs(task.labels),
            }}
          />
        </div>
      </Section>
    </>
  );
}
