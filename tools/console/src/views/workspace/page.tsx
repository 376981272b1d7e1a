import type { ComponentType } from "preact";
import type { WorkspaceInfo } from "sdk/generated/types.js";
import { useLoad } from "../../api/load.js";
import { may, SessionContext, useMay } from "../../api/session.js";
import type { Right } from "../../api/session.js";
import { useContext } from "preact/hooks";
import { go, href } from "../../router.js";
import { Action } from "../../ui/form.js";
import { Badge, Loaded, Page, Tabs } from "../../ui/parts.js";
import { Files } from "./files.js";
import { Graphs } from "./graphs.js";
import { Logs } from "./logs.js";
import { Network } from "./network.js";
import { Overview } from "./overview.js";
import { Snapshots } from "./snapshots.js";
import { Terminal } from "./terminal.js";

export interface Of {
  workspace: WorkspaceInfo;
}

const TABS: [key: string, label: string, right: Right, Tab: ComponentType<Of>][] = [
  ["overview", "Overview", "read", Overview],
  ["terminal", "Terminal", "write", Terminal],
  ["files", "Files", "write", Files],
  ["logs", "Logs", "write", Logs],
  ["graphs", "Graphs", "usage", Graphs],
  ["snapshots", "Snapshots", "read", Snapshots],
  ["network", "Network", "read", Network],
];

function Actions({ workspace: { id: workspace, name, state } }: Of) {
  return (
    <>
      {state !== "running" && (
        <Action label={state === "asleep" ? "Wake" : "Start"} run={(api) => api.workspace.start({ workspace })} />
      )}
      {state === "running" && <Action label="Sleep" run={(api) => api.workspace.sleep({ workspace })} />}
      {state !== "stopped" && (
        <Action label="Stop" ask={`Stop ${name}?`} run={(api) => api.workspace.stop({ workspace })}>
          <p>Its processes end. Its disk stays.</p>
        </Action>
      )}
      <Action
        label="Delete"
        look="danger"
        ask={`Delete ${name}?`}
        run={async (api) => {
          await api.workspace.delete({ workspace });
          go(href(["workspaces"]));
        }}
      >
        <p>Its disk, snapshots and routes go with it, for good.</p>
      </Action>
    </>
  );
}

export function WorkspacePage({ id, tab = "overview" }: { id: string; tab?: string }) {
  const load = useLoad(async (api) => (await api.workspace.get({ workspace: id })).workspace, [id], 2000),
    found = load.value;
  const session = useContext(SessionContext),
    offered = TABS.filter(([, , right]) => may(session, right)),
    mayChange = useMay("write");
  const Tab = offered.find(([key]) => key === tab)?.[3] ?? Overview;
  return (
    <Page
      title={found?.name ?? id}
      back={["Workspaces", href(["workspaces"])]}
      badge={found && <Badge state={found.state} />}
      actions={found && mayChange && <Actions workspace={found} />}
    >
      <Loaded load={load}>
        {(workspace) => (
          <>
            <Tabs
              tabs={Object.fromEntries(offered.map(([key, label]) => [key, label]))}
              chosen={tab}
              address={(key) => href(["workspaces", id, key])}
            />
            {/* It stays while another tab is shown, so that its shell does. */}
            {mayChange && (
              <div hidden={Tab !== Terminal}>
                <Terminal workspace={workspace} />
              </div>
            )}
            {Tab !== Terminal && <Tab workspace={workspace} />}
          </>
        )}
      </Loaded>
    </Page>
  );
}
