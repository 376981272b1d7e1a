import type { TaskGroup } from "sdk/generated/types.js";
import { useLoad } from "../../api/load.js";
import { count, money, words } from "../../format.js";
import { useParameter } from "../../router.js";
import { Filter } from "../../ui/form.js";
import { Empty, Loaded, Page } from "../../ui/parts.js";
import { Table } from "../../ui/table.js";
import { GroupChoice } from "../group_choice.js";
import { tokenCount } from "./report.js";

function drivers({ spend }: TaskGroup): string {
  const share = (amount: string) => Math.round((100 * Number(amount)) / Number(spend.amount));
  return spend.costs
    .filter(({ amount }) => share(amount) > 0)
    .slice(0, 3)
    .map(({ name, amount }) => `${words(name)} ${share(amount)}%`)
    .join(", ");
}

export function Compare() {
  const [project, setProject] = useParameter("project"),
    groupBy = useParameter("by")[0] || "project";
  const load = useLoad((api) => api.task.compare({ groupBy, project }), [groupBy, project]);
  const priced = (row: TaskGroup, amount: string) => (amount ? money(amount, row.spend.currency) : "–");
  return (
    <Page title="Task costs">
      <div class="row filters">
        <GroupChoice
          options={{ project: "Project", workspace: "Workspace", owner: "Owner", creator: "Creator", task: "Task" }}
        />
        <Filter label="Project" value={project} onChange={setProject} placeholder="Any" />
      </div>
      <Loaded load={load}>
        {({ groups }) => (
          <Table
            label="Groups of tasks"
            rows={groups}
            empty={
              <Empty title="No tasks to compare">
                Give tasks a label, such as their model, to see what each accepted one costs.
              </Empty>
            }
            columns={[
              { name: "Group", cell: (row) => row.key || "(none)" },
              {
                name: "Accepted",
                is: "number",
                cell: (row) => `${count(row.acceptedCount)} of ${count(row.taskCount)}`,
              },
              {
                name: "Per accepted",
                is: "number",
                cell: (row) => <strong>{priced(row, row.amountPerAccepted)}</strong>,
              },
              { name: "Wasted", is: "number minor", cell: (row) => priced(row, row.wastedAmount) },
              { name: "Revisions", is: "number minor", cell: (row) => count(row.revisionCount) },
              {
                name: "Tokens",
                is: "number minor",
                cell: ({ spend }) => count(tokenCount(spend.measuredTokens) + tokenCount(spend.reportedTokens)),
              },
              { name: "Calls", is: "number minor", cell: ({ spend }) => count(spend.toolCalls) },
              { name: "Retries", is: "number minor", cell: ({ spend }) => count(spend.retries) },
              { name: "Driven by", is: "wide", cell: drivers },
            ]}
          />
        )}
      </Loaded>
    </Page>
  );
}
