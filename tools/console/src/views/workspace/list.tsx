import { useMemo, useState } from "preact/hooks";
import type { WorkspaceInfo } from "sdk/generated/types.js";
import { collect, ROWS_MAX } from "../../api/client.js";
import { useLoad } from "../../api/load.js";
import { useMay } from "../../api/session.js";
import { bytes, cores, count, pairs, plural } from "../../format.js";
import { go, href, useParameter } from "../../router.js";
import { Action, Choice, Field, Filter } from "../../ui/form.js";
import { Badge, Empty, Loaded, Page, When } from "../../ui/parts.js";
import { Table } from "../../ui/table.js";

const STATES = { "": "Any", running: "Running", asleep: "Asleep", stopped: "Stopped", failed: "Failed", lost: "Lost" };

function NewWorkspace({ project }: { project: string }) {
  return (
    <Action
      label="Create"
      look="primary"
      ask="A new workspace"
      run={async (api, field) => {
        const { workspace } = await api.workspace.create({
          name: field("name"),
          project: field("project"),
          image: field("image"),
        });
        go(href(["workspaces", workspace.id]));
      }}
    >
      <Field label="Name" name="name" required />
      <Field label="Project" name="project" initial={project} hint="Default: default" />
      <Field label="Image" name="image" hint="Default: default" />
    </Action>
  );
}

export function Workspaces() {
  const [project, setProject] = useParameter("project"),
    [state, setState] = useParameter("state"),
    [text, setText] = useState("");
  const load = useLoad<WorkspaceInfo[]>(
    (api, show) => collect(api.workspace.list({ project }), ROWS_MAX, show),
    [project],
  );
  const all = load.value ?? [],
    terms = text.toLowerCase().split(" ").filter(Boolean);
  const haystacks = useMemo(
    () => all.map((each) => `${each.name} ${each.id} ${each.project} ${pairs(each.labels)}`.toLowerCase()),
    [all],
  );
  const rows = all.filter(
    (each, at) => (!state || each.state === state) && terms.every((term) => haystacks[at]?.includes(term)),
  );
  const counted =
    rows.length === all.length ? plural(all.length, "workspace") : `${count(rows.length)} of ${count(all.length)}`;
  return (
    <Page title="Workspaces" actions={useMay("write") && <NewWorkspace project={project} />}>
      <div class="row filters">
        <Filter label="Find" value={text} onChange={setText} isEager placeholder="Name, id or label" />
        <Filter label="Project" value={project} onChange={setProject} placeholder="Any" />
        <Choice label="State" options={STATES} initial={state} onChange={setState} />
        <span class="muted" role="status">
          {load.value &&
            `${counted}${load.isPartial ? " so far" : all.length >= ROWS_MAX ? ", the first by name" : ""}`}
        </span>
      </div>
      <Loaded load={load}>
        {() => (
          <Table
            label="Workspaces"
            rows={rows}
            keyOf={({ id }) => id}
            empty={
              all.length ? (
                <Empty title="None matches" />
              ) : (
                <Empty title="No workspaces yet" command="bothy create dev" />
              )
            }
            columns={[
              { name: "Name", cell: ({ id, name }) => <a href={href(["workspaces", id])}>{name}</a> },
              { name: "State", cell: (row) => <Badge state={row.state} /> },
              { name: "Project", cell: (row) => row.project },
              {
                name: "Size",
                is: "minor",
                cell: ({ resources }) => `${cores(resources.cpuMillicores)}, ${bytes(resources.memoryBytes)}`,
              },
              { name: "Labels", is: "minor", cell: (row) => pairs(row.labels) },
              { name: "Active", is: "minor", cell: (row) => <When time={row.activity?.time} /> },
            ]}
          />
        )}
      </Loaded>
    </Page>
  );
}
