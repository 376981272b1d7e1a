import { useState } from "preact/hooks";
import type { Api, Build, Step } from "sdk/generated/types.js";
import { collect } from "../api/client.js";
import { download } from "../api/download.js";
import { ONCE, useLoad } from "../api/load.js";
import { useMay } from "../api/session.js";
import { bytes, duration, moment, sentence } from "../format.js";
import { go, href, useParameter } from "../router.js";
import { Action, Field, Filter } from "../ui/form.js";
import { Log, logTail } from "../ui/log.js";
import { More, useMore } from "../ui/more.js";
import { Badge, Empty, Facts, Loaded, Page, Section, When } from "../ui/parts.js";
import { Table } from "../ui/table.js";

const took = (start?: Date, end?: Date): string => (start && end ? duration(end.getTime() - start.getTime()) : "");

function sourceOf({ source, gitCommit, image, environment }: Build): string {
  if (source?.gitUrl) return `${source.gitUrl} ${gitCommit.slice(0, 8)}`;
  return source?.workspace
    ? `workspace ${source.workspace}`
    : image || (source?.blobDigest ? "uploaded files" : environment);
}

export function Builds() {
  const [project, setProject] = useParameter("project"),
    more = useMore();
  const load = useLoad(
    (api) => collect(api.build.list({ project, pageSize: more.most }), more.most),
    [project, more.most],
  );
  return (
    <Page title="Builds" actions={<Filter label="Project" value={project} onChange={setProject} placeholder="Any" />}>
      <Loaded load={load}>
        {(rows) => (
          <>
            <Table
              label="Builds"
              rows={rows}
              empty={
                <Empty title="No builds yet" command="bothy build">
                  A build runs the pipeline in a directory's bothy.yaml.
                </Empty>
              }
              columns={[
                {
                  name: "Build",
                  cell: ({ id }) => (
                    <a href={href(["builds", id])}>
                      <code>{id}</code>
                    </a>
                  ),
                },
                { name: "State", cell: (row) => <Badge state={row.state} /> },
                { name: "Kind", is: "minor", cell: (row) => row.kind },
                { name: "Project", cell: (row) => row.project },
                { name: "Of", is: "wide minor", cell: sourceOf },
                { name: "Took", is: "number minor", cell: (row) => took(row.createTime, row.endTime) },
                { name: "Began", is: "minor", cell: (row) => <When time={row.createTime} /> },
              ]}
            />
            <More of={rows} {...more} />
          </>
        )}
      </Loaded>
    </Page>
  );
}

interface Watched {
  build: Build;
  /** By step. */
  logs: string[];
}

async function watch(api: Api, id: string, show: (part: Watched) => void): Promise<Watched> {
  const logs: string[] = [],
    decoders: TextDecoder[] = [];
  let { build } = await api.build.get({ build: id });
  for await (const { build: changed, stepIndex, log, offsetBytes } of api.build.watch({ build: id })) {
    if (changed) build = changed;
    else
      logs[stepIndex] = logTail(
        (offsetBytes ? (logs[stepIndex] ?? "") : "") +
          (decoders[stepIndex] ??= new TextDecoder()).decode(log, { stream: true }),
      );
    show({ build, logs });
  }
  return { build, logs };
}

function StepCard({ step, log }: { step: Step; log: string }) {
  const [chosen, setChosen] = useState<boolean>(),
    isOpen = chosen ?? (step.state === "running" || step.state === "failed"),
    mayRead = useMay("write");
  return (
    <details class="card" open={isOpen}>
      <summary
        onClick={(event) => {
          event.preventDefault();
          setChosen(!isOpen);
        }}
      >
        <strong>{step.name}</strong> <Badge state={step.state} />{" "}
        <span class="muted">{step.cached ? "from the cache" : took(step.startTime, step.endTime)}</span>
      </summary>
      {isOpen && (
        <div class="stack">
          {step.message && <div class="notice bad">{sentence(step.message)}</div>}
          <Log label={`The log of ${step.name}`} text={(step.command && `$ ${step.command}\n`) + log} />
          {step.artifacts.map(({ path, digest, sizeBytes, directory }) => (
            <div key={path} class="row">
              <code>{path}</code> <span class="muted">{bytes(sizeBytes)}</span>
              {mayRead && (
                <Action
                  label="Download"
                  run={(api) =>
                    download(path + (directory ? ".tar" : ""), api.blob.read({ digest }), (part) => part.content)
                  }
                />
              )}
            </div>
          ))}
        </div>
      )}
    </details>
  );
}

function Actions({ build: { id: build, endTime, app, state, kind } }: { build: Build }) {
  if (!endTime) return <Action label="Cancel the build" run={(api) => api.build.cancel({ build })} />;
  return (
    <>
      {kind !== "rollout" && (
        <Action
          label="Run again"
          run={async (api) => {
            go(href(["builds", (await api.build.retry({ build })).build.id]));
          }}
        />
      )}
      {app && state === "succeeded" && (
        <Action
          label="Promote"
          look="primary"
          ask="Release this build"
          run={async (api, field) => {
            await api.release.create({ build, environment: field("environment") });
            go(href(["releases"]));
          }}
        >
          <Field label="Environment" name="environment" initial="staging" required />
        </Action>
      )}
    </>
  );
}

export function BuildPage({ id }: { id: string }) {
  const load = useLoad<Watched>((api, show) => watch(api, id, show), [id], ONCE),
    found = load.value?.build,
    mayChange = useMay("write");
  return (
    <Page
      title={`Build ${id}`}
      back={["Builds", href(["builds"])]}
      badge={found && <Badge state={found.state} />}
      actions={found && mayChange && <Actions build={found} />}
    >
      <Loaded load={load}>
        {({ build, logs }) => (
          <>
            {build.stateMessage && (
              <div class={build.state === "failed" ? "notice bad" : "notice"}>{sentence(build.stateMessage)}</div>
            )}
            <div class="card">
              <Facts
                of={{
                  Project: build.project,
                  Kind: build.kind,
                  Of: sourceOf(build),
                  By: build.authors.join(", "),
                  Began: moment(build.createTime),
                  Took: took(build.createTime, build.endTime),
                }}
              />
            </div>
            <Section title="Steps">
              <div class="stack">
                {build.steps.map((step, at) => (
                  <StepCard key={at} step={step} log={logs[at] ?? ""} />
                ))}
              </div>
            </Section>
          </>
        )}
      </Loaded>
    </Page>
  );
}
