import type { Environment, Release } from "sdk/generated/types.js";
import { collect } from "../api/client.js";
import { useLoad } from "../api/load.js";
import { useMay } from "../api/session.js";
import { href, useParameter } from "../router.js";
import { Action, Field, Filter } from "../ui/form.js";
import { More, useMore } from "../ui/more.js";
import { Badge, Empty, Facts, Loaded, Page, Section, When } from "../ui/parts.js";
import { Table } from "../ui/table.js";
import { AppLink } from "./app_link.js";

const placeOf = ({ project, environment }: Release): string => `${project} / ${environment}`;
const buildLink = ({ build }: Release) => (
  <a href={href(["builds", build])}>
    <code>{build}</code>
  </a>
);

function Pending({ release, needed }: { release: Release; needed: number }) {
  const { id, digest, app, approvals } = release;
  return (
    <article class="card stack">
      <div class="row spread">
        <strong>{placeOf(release)}</strong>
        <div class="row">
          <Action
            label="Reject"
            look="danger"
            ask={`Reject the release to ${placeOf(release)}?`}
            run={(api) => api.release.cancel({ release: id })}
          />
          {/* The digest ties the approval to what is shown. */}
          <Action
            label="Approve"
            look="primary"
            ask={`Approve the release to ${placeOf(release)}?`}
            run={(api, field) => api.release.approve({ release: id, digest, comment: field("comment") })}
          >
            <Field label="Comment" name="comment" />
          </Action>
        </div>
      </div>
      <Facts
        of={{
          Build: buildLink(release),
          Commit: release.gitCommit.slice(0, 12),
          Runs: app && <code>{app.shell || app.argv.join(" ")}</code>,
          By: release.authors.join(", "),
          Approvals: `${approvals.length} of ${needed}${approvals.map(({ principal, comment }) => `; ${principal}${comment && `: ${comment}`}`).join("")}`,
          Asked: <When time={release.createTime} />,
        }}
      />
    </article>
  );
}

function Environments({ rows }: { rows: Environment[] }) {
  const rollBack = ({ project, name, release }: Environment) =>
    release && (
      <Action
        label="Roll back"
        ask={`Roll ${project} / ${name} back?`}
        run={(api) => api.release.rollback({ project, environment: name })}
      >
        <p>It serves again what it served before.</p>
      </Action>
    );
  return (
    <Table
      label="Environments"
      rows={rows}
      keyOf={({ url }) => url}
      empty={<Empty title="Nothing is released" command="bothy deploy" />}
      columns={[
        { name: "Environment", cell: (row) => `${row.project} / ${row.name}` },
        {
          name: "URL",
          is: "wide",
          cell: (row) => (row.release ? <AppLink to={row} /> : <span class="muted">Nothing serves yet</span>),
        },
        { name: "Access", is: "minor", cell: (row) => row.visibility },
        { name: "Replicas", is: "number minor", cell: (row) => (row.release ? row.replicas : 0) },
        useMay("write") && { name: "Actions", is: "actions", cell: rollBack },
      ]}
    />
  );
}

export function Releases() {
  const [project, setProject] = useParameter("project"),
    more = useMore();
  const load = useLoad(
    (api) =>
      Promise.all([
        collect(api.environment.list({ project })),
        collect(api.release.list({ project, pageSize: more.most }), more.most),
      ]),
    [project, more.most],
  );
  return (
    <Page title="Releases" actions={<Filter label="Project" value={project} onChange={setProject} placeholder="Any" />}>
      <Loaded load={load}>
        {([environments, releases]) => {
          const pending = releases.filter(({ state }) => state === "pending");
          const needed = (release: Release) =>
            environments.find((each) => each.project === release.project && each.name === release.environment)?.rule
              ?.approvals ?? 0;
          return (
            <>
              {pending.length > 0 && (
                <Section title="Waiting for approval">
                  <div class="stack">
                    {pending.map((each) => (
                      <Pending key={each.id} release={each} needed={needed(each)} />
                    ))}
                  </div>
                </Section>
              )}
              <Section title="Environments">
                <Environments rows={environments} />
              </Section>
              {releases.length > 0 && (
                <Section title="History">
                  <Table
                    label="Releases"
                    rows={releases}
                    columns={[
                      { name: "Environment", cell: placeOf },
                      {
                        name: "State",
                        is: "wide",
                        cell: (row) => (
                          <>
                            <Badge state={row.state} /> {row.state === "failed" && row.stateMessage}
                          </>
                        ),
                      },
                      { name: "Build", is: "minor", cell: buildLink },
                      {
                        name: "By",
                        is: "minor",
                        cell: (row) => (row.rollbackBy ? `${row.rollbackBy} (rollback)` : row.authors.join(", ")),
                      },
                      {
                        name: "Approved by",
                        is: "minor",
                        cell: (row) => row.approvals.map(({ principal }) => principal).join(", "),
                      },
                      { name: "Made", is: "minor", cell: (row) => <When time={row.createTime} /> },
                    ]}
                  />
                  <More of={releases} {...more} />
                </Section>
              )}
            </>
          );
        }}
      </Loaded>
    </Page>
  );
}
