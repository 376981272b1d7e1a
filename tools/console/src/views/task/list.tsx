import type { Task, TaskState } from "sdk/generated/types.js";
import { collect } from "../../api/client.js";
import { useLoad } from "../../api/load.js";
import { money, plural } from "../../format.js";
import { href, useParameter } from "../../router.js";
import { Choice, Filter } from "../../ui/form.js";
import { More, useMore } from "../../ui/more.js";
import { Badge, Empty, Loaded, Page, When } from "../../ui/parts.js";
import { Table } from "../../ui/table.js";

const STATES = {
  "": "Any",
  running: "Running",
  review: "In review",
  accepted: "Accepted",
  rolled_back: "Rolled back",
  failed: "Failed",
};

function Flags({ task: { blockers, openComments } }: { task: Task }) {
  return (
    <>
      {blockers.length > 0 && <Badge state="blocked" tone="bad" />}{" "}
      {openComments > 0 && <Badge state={plural(openComments, "open comment")} />}
    </>
  );
}

export function TaskTable({ tasks }: { tasks: Task[] }) {
  return (
    <Table
      label="Tasks"
      rows={tasks}
      keyOf={({ id }) => id}
      empty={
        <Empty title="No tasks" command={'bothy task start dev --outcome "The pricing page exists"'}>
          A task is one run of an agent, with a scope, a budget and a report.
        </Empty>
      }
      columns={[
        {
          name: "Outcome",
          is: "wide",
          cell: ({ id, outcome }) => (
            <a class="clamp" href={href(["tasks", id])}>
              {outcome}
            </a>
          ),
        },
        {
          name: "State",
          cell: (row) => (
            <>
              <Badge state={row.state} /> <Flags task={row} />
            </>
          ),
        },
        { name: "Workspace", is: "minor", cell: (row) => row.workspace },
        { name: "Owner", is: "minor", cell: (row) => row.owner },
        { name: "Cost", is: "number minor", cell: ({ spend }) => money(spend.amount, spend.currency) },
        { name: "Started", is: "minor", cell: (row) => <When time={row.createTime} /> },
      ]}
    />
  );
}

export function Tasks() {
  const [project, setProject] = useParameter("project"),
    [state, setState] = useParameter("state"),
    more = useMore();
  const load = useLoad(
    (api) =>
      collect(api.task.list({ project, state: (state || undefined) as TaskState, pageSize: more.most }), more.most),
    [project, state, more.most],
  );
  return (
    <Page title="Tasks">
      <div class="row filters">
        <Filter label="Project" value={project} onChange={setProject} placeholder="Any" />
        <Choice label="State" options={STATES} initial={state} onChange={setState} />
      </div>
      <Loaded load={load}>
        {(tasks) => (
          <>
            <TaskTable tasks={tasks} />
            <More of={tasks} {...more} />
          </>
        )}
      </Loaded>
    </Page>
  );
}
