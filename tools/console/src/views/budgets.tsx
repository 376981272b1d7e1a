import type { Budget, BudgetPeriod } from "sdk/generated/types.js";
import { collect } from "../api/client.js";
import { useLoad } from "../api/load.js";
import { useMay } from "../api/session.js";
import { money, pairs } from "../format.js";
import { Action, Choice, Field } from "../ui/form.js";
import type { Run } from "../ui/form.js";
import { Badge, Empty, Loaded, Meter, Page } from "../ui/parts.js";
import { Table } from "../ui/table.js";

const PERIODS = { month: "A month", day: "A day", total: "In all" };

function Edit({ budget }: { budget?: Budget }) {
  const set: Run = (api, field) => {
    const [key = "", ...value] = field("label").split("=");
    const covered = budget ?? {
      project: field("project"),
      workspace: "",
      labels: key ? { [key.trim()]: value.join("=").trim() } : {},
    };
    return api.budget.set({
      name: budget?.name ?? field("name"),
      project: covered.project,
      workspace: covered.workspace,
      labels: covered.labels,
      alertPercents: budget?.alertPercents,
      amount: field("amount"),
      period: field("period") as BudgetPeriod,
      hard: field("hard") === "hard",
    });
  };
  return (
    <Action
      label={budget ? "Change" : "Set a budget"}
      look={budget ? undefined : "primary"}
      ask={budget ? `The budget ${budget.name}` : "A new budget"}
      run={set}
    >
      {!budget && <Field label="Name" name="name" required hint="It replaces one that has this name." />}
      <Field label="Amount" name="amount" kind="number" initial={budget?.amount} required />
      <Choice label="For" name="period" options={PERIODS} initial={budget?.period} />
      <Choice
        label="When it is spent"
        name="hard"
        options={{ soft: "Alert", hard: "Alert, and stop the spending" }}
        initial={budget?.hard ? "hard" : "soft"}
      />
      {!budget && <Field label="Only this project" name="project" />}
      {!budget && <Field label="Only this label" name="label" hint="Such as team=search" />}
    </Action>
  );
}

function coverOf({ project, workspace, labels }: Budget): string {
  return (
    [project && `project ${project}`, workspace && `workspace ${workspace}`, pairs(labels)]
      .filter(Boolean)
      .join(", ") || "everything"
  );
}

export function Budgets() {
  const load = useLoad((api) => collect(api.budget.list()), []),
    mayChange = useMay("billing");
  const actions = (budget: Budget) => (
    <>
      <Edit budget={budget} />
      <Action
        label="Delete"
        look="danger"
        ask={`Delete the budget ${budget.name}?`}
        run={(api) => api.budget.delete({ budget: budget.name })}
      />
    </>
  );
  return (
    <Page title="Budgets" actions={mayChange && <Edit />}>
      <Loaded load={load}>
        {(rows) => (
          <Table
            label="Budgets"
            rows={rows}
            keyOf={({ name }) => name}
            empty={<Empty title="No budgets">One alerts you as spending nears an amount, and can stop it there.</Empty>}
            columns={[
              {
                name: "Name",
                cell: (row) => (
                  <>
                    {row.name} {row.holding && <Badge state="holding" tone="bad" />}
                  </>
                ),
              },
              { name: "Covers", is: "wide minor", cell: coverOf },
              {
                name: "Spent",
                cell: (row) => (
                  <Meter
                    used={Number(row.spent)}
                    limit={Number(row.amount)}
                    format={(amount) => money(amount, row.currency)}
                  />
                ),
              },
              { name: "Period", is: "minor", cell: (row) => row.period },
              {
                name: "Kind",
                is: "minor",
                cell: (row) => (row.hard ? "hard cap" : "alert") + (row.byOperator ? ", the operator's" : ""),
              },
              mayChange && { name: "Actions", is: "actions", cell: actions },
            ]}
          />
        )}
      </Loaded>
    </Page>
  );
}
