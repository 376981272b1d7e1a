import { collect, ifAllowed } from "../../api/client.js";
import { useLoad } from "../../api/load.js";
import { useMay } from "../../api/session.js";
import { bytes, cores, moment, money, pairs } from "../../format.js";
import { href } from "../../router.js";
import { Empty, Facts, Loaded, Section, When } from "../../ui/parts.js";
import { Table } from "../../ui/table.js";
import { AppLink } from "../app_link.js";
import { TaskTable } from "../task/list.js";
import type { Of } from "./page.js";

export function Overview({ workspace }: Of) {
  const { id, name, resources, activity } = workspace,
    mayCost = useMay("usage");
  const routes = useLoad((api) => collect(api.route.list({ workspace: id })), [id]);
  const tasks = useLoad((api) => collect(api.task.list({ workspace: id, pageSize: 10 }), 10), [id]);
  const cost = useLoad(
    async (api) => (mayCost ? ifAllowed(api.usage.getCost({ workspace: id }), undefined) : undefined),
    [id],
  ).value?.cost;
  return (
    <>
      <div class="card">
        <Facts
          of={{
            Project: <a href={href(["workspaces"], { project: workspace.project })}>{workspace.project}</a>,
            Image: workspace.image,
            Size: `${cores(resources.cpuMillicores)}, ${bytes(resources.memoryBytes)}, ${bytes(resources.diskBytes)} of disk`,
            "Cost this month": cost && (
              <a href={href(["spend"], { workspace: id })}>{money(cost.amount, cost.currency)}</a>
            ),
            State: workspace.state !== "running" && workspace.stateMessage,
            "Last active": activity && <When time={activity.time} />,
            "If left idle": activity?.deadlineTime && (
              <>
                {activity.nextStep} <When time={activity.deadlineTime} />
              </>
            ),
            Node: workspace.node,
            Created: moment(workspace.createTime),
            Id: <code>{id}</code>,
            Labels: pairs(workspace.labels),
            "Not stored": workspace.storage?.error,
          }}
        />
      </div>
      <Section title="URLs">
        <Loaded load={routes}>
          {(rows) => (
            <Table
              label="URLs"
              rows={rows}
              keyOf={({ url }) => url}
              empty={<Empty title="No port is exposed" command={`bothy expose ${name} 8000`} />}
              columns={[
                { name: "URL", is: "wide", cell: (row) => <AppLink to={row} /> },
                { name: "Port", is: "minor", cell: (row) => row.port || "every" },
                { name: "Access", cell: (row) => (row.public ? "public" : "private") },
              ]}
            />
          )}
        </Loaded>
      </Section>
      {Boolean(tasks.value?.length) && (
        <Section title="Latest tasks">
          <TaskTable tasks={tasks.value ?? []} />
        </Section>
      )}
    </>
  );
}
