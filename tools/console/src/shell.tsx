// The menu, and the view that the address names.
import type { ComponentType } from "preact";
import { useContext, useEffect, useErrorBoundary, useRef, useState } from "preact/hooks";
import { collect } from "./api/client.js";
import { CallerContext, useLoad } from "./api/load.js";
import { may, nameOf } from "./api/session.js";
import type { Right, Session } from "./api/session.js";
import { MINUTE } from "./format.js";
import { href, usePlace } from "./router.js";
import { Action, Choice, Filter } from "./ui/form.js";
import { Empty, Failure, Page } from "./ui/parts.js";
import { ThemeChoice } from "./ui/theme.js";
import { Audit } from "./views/audit.js";
import { Budgets } from "./views/budgets.js";
import { BuildPage, Builds } from "./views/builds.js";
import { InvoicePage, Invoices } from "./views/invoices.js";
import { Nodes, Queue } from "./views/nodes.js";
import { Projects } from "./views/projects.js";
import { Releases } from "./views/releases.js";
import { Spend } from "./views/spend.js";
import { Compare } from "./views/task/compare.js";
import { Tasks } from "./views/task/list.js";
import { TaskPage } from "./views/task/page.js";
import { Tenants } from "./views/tenants.js";
import { Workspaces } from "./views/workspace/list.js";
import { WorkspacePage } from "./views/workspace/page.js";

interface View {
  group: string;
  title: string;
  right: Right;
  List: ComponentType;
  One?: ComponentType<{ id: string; tab?: string }>;
  /** The operator can see it without choosing a tenant. */
  spansTenants?: boolean;
}

const VIEWS = new Map<string, View>([
  ["projects", { group: "Build", title: "Projects", right: "read", List: Projects }],
  ["workspaces", { group: "Build", title: "Workspaces", right: "read", List: Workspaces, One: WorkspacePage }],
  ["tasks", { group: "Build", title: "Tasks", right: "read", List: Tasks, One: TaskPage }],
  ["builds", { group: "Build", title: "Builds", right: "read", List: Builds, One: BuildPage }],
  ["releases", { group: "Build", title: "Releases", right: "read", List: Releases }],
  ["spend", { group: "Finance", title: "Spend", right: "usage", List: Spend, spansTenants: true }],
  ["compare", { group: "Finance", title: "Task costs", right: "usage", List: Compare }],
  ["budgets", { group: "Finance", title: "Budgets", right: "usage", List: Budgets }],
  [
    "invoices",
    { group: "Finance", title: "Invoices", right: "billing", List: Invoices, One: InvoicePage, spansTenants: true },
  ],
  ["nodes", { group: "Operate", title: "Nodes", right: "operate", List: Nodes, spansTenants: true }],
  ["queue", { group: "Operate", title: "Queue", right: "operate", List: Queue, spansTenants: true }],
  ["tenants", { group: "Operate", title: "Tenants", right: "operate", List: Tenants, spansTenants: true }],
  ["audit", { group: "Operate", title: "Audit log", right: "audit", List: Audit, spansTenants: true }],
]);

function TenantChoice({ session, onTenant }: { session: Session; onTenant: (name: string) => void }) {
  const tenants = useLoad(async (api) => (may(session, "operate") ? collect(api.tenant.list()) : []), [], MINUTE);
  return (
    <Filter
      label="Tenant"
      placeholder="All tenants"
      value={useContext(CallerContext).tenant ?? ""}
      onChange={onTenant}
      suggestions={tenants.value?.map(({ name }) => name)}
    />
  );
}

function Content({ view, id, tab }: { view?: View; id?: string; tab?: string }) {
  const { tenant } = useContext(CallerContext),
    [crash, retry] = useErrorBoundary() as [Error | undefined, () => void];
  if (crash)
    return (
      <Page title="This page broke">
        <Failure error={crash} retry={retry} />
      </Page>
    );
  if (!view)
    return (
      <Page title="Not found">
        <Empty title="There is no such page, or your role may not see it" />
      </Page>
    );
  if (tenant === "" && !view.spansTenants)
    return (
      <Page title={view.title}>
        <Empty title="Choose a tenant">These belong to one. Name it under Tenant, in the menu.</Empty>
      </Page>
    );
  return id && view.One ? <view.One id={id} tab={tab} /> : <view.List />;
}

interface ShellProps {
  sessions: Session[];
  onSwitch: (sessions: Session[]) => void;
  onTenant: (name: string) => void;
  onSignOut: () => Promise<void>;
  error?: Error;
}

export function Shell({ sessions, onSwitch, onTenant, onSignOut, error }: ShellProps) {
  const session = sessions[0] as Session,
    offered = [...VIEWS].filter(([, view]) => may(session, view.right));
  const [key = may(session, "operate") ? "nodes" : offered[0]?.[0], id, tab] = usePlace().parts;
  const [isOpen, setOpen] = useState(false),
    main = useRef<HTMLElement>(null),
    isFirst = useRef(true);
  useEffect(() => {
    if (!isFirst.current) main.current?.focus({ preventScroll: true });
    isFirst.current = false;
    setOpen(false);
    scrollTo(0, 0);
  }, [key, id]);
  const switchTo = (name: string) => {
    onSwitch(sessions.toSorted((one, other) => Number(nameOf(other) === name) - Number(nameOf(one) === name)));
  };
  return (
    <div class="shell">
      <aside class={isOpen ? "open" : undefined}>
        <button class="skip" onClick={() => main.current?.focus()}>
          Skip to the page
        </button>
        <div class="row spread">
          <a class="brand" href={href([])}>
            bothy
          </a>
          <button
            class="menu"
            aria-expanded={isOpen}
            onClick={() => {
              setOpen(!isOpen);
            }}
          >
            Menu
          </button>
        </div>
        <nav aria-label="Main">
          {!session.tenant && <TenantChoice session={session} onTenant={onTenant} />}
          {offered.map(([name, { group, title }], at) => [
            group !== offered[at - 1]?.[1].group && <small key={group}>{group}</small>,
            <a key={name} href={href([name])} aria-current={name === key ? "page" : undefined}>
              {title}
            </a>,
          ])}
        </nav>
        <div class="stack account">
          {sessions.length > 1 ? (
            <Choice
              label="Signed in as"
              initial={nameOf(session)}
              onChange={switchTo}
              options={Object.fromEntries(sessions.map((each) => [nameOf(each), nameOf(each)]))}
            />
          ) : (
            <span class="who">{nameOf(session)}</span>
          )}
          <div class="row spread bottom">
            <ThemeChoice />
            <Action label="Sign out" run={onSignOut} />
          </div>
        </div>
      </aside>
      <main ref={main} tabIndex={-1}>
        {error && <Failure error={error} />}
        <Content
          key={`${key ?? ""} ${id ?? ""}`}
          view={offered.find(([name]) => name === key)?.[1]}
          id={id}
          tab={tab}
        />
      </main>
    </div>
  );
}
