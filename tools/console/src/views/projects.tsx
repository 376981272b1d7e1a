// The portfolio: each project with its state, its URLs and its cost.
import type { Api, Environment, Task, WorkspaceInfo } from "sdk/generated/types.js";
import { collect, ifAllowed } from "../api/client.js";
import { useLoad } from "../api/load.js";
import { useMay } from "../api/session.js";
import { usageRows } from "../api/usage.js";
import type { UsageRow } from "../api/usage.js";
import { count, DAY, MINUTE, money, plural } from "../format.js";
import { href, useParameter } from "../router.js";
import { Filter } from "../ui/form.js";
import { Badge, Empty, Loaded, Page, When } from "../ui/parts.js";
import { AppLink } from "./app_link.js";

const CARDS_MAX = 48,
  ASKED_WORKSPACES_MAX = 3,
  URLS_MAX = 4;

interface Holding {
  name: string;
  /** The most lately active first. */
  workspaces: WorkspaceInfo[];
  waiting: Task[];
  serving: Environment[];
}

const activeMs = (workspace?: WorkspaceInfo): number =>
  (workspace?.activity?.time ?? workspace?.createTime)?.getTime() ?? 0;

async function holdings(api: Api): Promise<Holding[]> {
  const [projects, workspaces, environments, waiting] = await Promise.all([
    collect(api.project.list()),
    collect(api.workspace.list()),
    collect(api.environment.list()),
    collect(api.task.list({ state: "review" })),
  ]);
  const all = new Map<string, Holding>(
    projects.map(({ name }) => [name, { name, workspaces: [], waiting: [], serving: [] }]),
  );
  for (const each of workspaces.sort((one, other) => activeMs(other) - activeMs(one)))
    all.get(each.project)?.workspaces.push(each);
  for (const each of environments) if (each.release) all.get(each.project)?.serving.push(each);
  for (const each of waiting) all.get(each.project)?.waiting.push(each);
  return [...all.values()].sort((one, other) => activeMs(other.workspaces[0]) - activeMs(one.workspaces[0]));
}

function costOf(project: string, rows: UsageRow[]): string {
  const totals = new Map<string, number>();
  for (const row of rows)
    if (row.project === project) totals.set(row.currency, (totals.get(row.currency) ?? 0) + row.cost);
  return [...totals].map(([currency, total]) => money(total, currency)).join(" + ") || "Nothing spent";
}

function Card({ holding: { name, workspaces, waiting, serving }, costs }: { holding: Holding; costs?: UsageRow[] }) {
  const asked = workspaces
    .filter(({ release }) => !release)
    .slice(0, ASKED_WORKSPACES_MAX)
    .map(({ id }) => id);
  const routes = useLoad(
    (api) => Promise.all(asked.map((workspace) => collect(api.route.list({ workspace })))),
    asked.toSorted(),
    MINUTE,
  );
  const all = [...serving, ...(routes.value ?? []).flat()];
  const states = new Map<string, number>();
  for (const { state } of workspaces) states.set(state, (states.get(state) ?? 0) + 1);
  return (
    <article class="card stack">
      <div class="row spread">
        <h2>
          <a href={href(["workspaces"], { project: name })}>{name}</a>
        </h2>
        {costs && (
          <a href={href(["spend"], { project: name, by: "workspace" })}>
            {costOf(name, costs)} <span class="muted">in 30 days</span>
          </a>
        )}
      </div>
      <div class="row">
        {[...states].sort().map(([state, number]) => (
          <span key={state}>
            {count(number)} <Badge state={state} />
          </span>
        ))}
        {states.size === 0 && <span class="muted">No workspaces</span>}
      </div>
      <div class="urls">
        {all.slice(0, URLS_MAX).map((each) => (
          <AppLink key={each.url} to={each} />
        ))}
      </div>
      <div class="row spread muted">
        <span>
          {workspaces[0] && (
            <>
              Active <When time={new Date(activeMs(workspaces[0]))} />
            </>
          )}
        </span>
        {waiting.length > 0 && (
          <a href={href(["tasks"], { project: name, state: "review" })}>{plural(waiting.length, "task")} to review</a>
        )}
      </div>
    </article>
  );
}

export function Projects() {
  const [text, setText] = useParameter("find"),
    mayCost = useMay("usage"),
    load = useLoad(holdings, []);
  const costs = useLoad(
    async (api) => {
      const startTime = new Date(Date.now() - 30 * DAY);
      return mayCost
        ? ifAllowed(usageRows(api, { startTime, period: "month", groupBy: ["project"] }), undefined)
        : undefined;
    },
    [],
    MINUTE / 4,
  );
  return (
    <Page title="Projects" actions={<Filter label="Find" value={text} onChange={setText} isEager />}>
      <Loaded load={{ ...load, error: load.error ?? costs.error }}>
        {(all) => {
          const found = all.filter(({ name }) => name.toLowerCase().includes(text.toLowerCase()));
          return (
            <>
              <div class="cards">
                {found.slice(0, CARDS_MAX).map((holding) => (
                  <Card key={holding.name} holding={holding} costs={costs.value} />
                ))}
              </div>
              {found.length > CARDS_MAX && (
                <p class="muted">And {count(found.length - CARDS_MAX)} more. Find one by its name.</p>
              )}
              {found.length === 0 && <Empty title="No project has that name" />}
              {!text && all.every(({ workspaces }) => workspaces.length === 0) && (
                <Empty title="Nothing runs yet" command="bothy create dev --project shop">
                  A project appears with its first workspace.
                </Empty>
              )}
            </>
          );
        }}
      </Loaded>
    </Page>
  );
}
