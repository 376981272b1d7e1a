// The cluster's machines, and what waits for room on them.
import type { ClusterNode, Resources } from "sdk/generated/types.js";
import { collect } from "../api/client.js";
import { useLoad } from "../api/load.js";
import { bytes, cores, count, pairs, plural, SECOND, sentence, sum } from "../format.js";
import { Action } from "../ui/form.js";
import { Badge, Empty, Loaded, Meter, Page, Stat, When } from "../ui/parts.js";
import { Table } from "../ui/table.js";

function Reserved({ nodes, of }: { nodes: ClusterNode[]; of: keyof Resources }) {
  const total = (side: "reserved" | "capacity") => sum(nodes.map((node) => node[side]?.[of] ?? 0));
  return (
    <Meter used={total("reserved")} limit={total("capacity")} isSoft format={of === "cpuMillicores" ? cores : bytes} />
  );
}

function Actions({ name: node, cordoned, draining }: ClusterNode) {
  return (
    <>
      {cordoned ? (
        <Action label="Uncordon" run={(api) => api.node.uncordon({ node })} />
      ) : (
        <Action label="Cordon" run={(api) => api.node.cordon({ node })} />
      )}
      {!draining && (
        <Action label="Drain" look="danger" ask={`Drain ${node}?`} run={(api) => api.node.drain({ node })}>
          <p>Its workspaces move to other nodes, which ends their processes.</p>
        </Action>
      )}
    </>
  );
}

function Standing({ state, drained, draining, cordoned, refusal }: ClusterNode) {
  return (
    <>
      <Badge state={state} /> {cordoned && <Badge state={drained ? "drained" : draining ? "draining" : "cordoned"} />}{" "}
      {refusal}
    </>
  );
}

export function Nodes() {
  const load = useLoad((api) => collect(api.node.list()), []);
  return (
    <Page title="Nodes">
      <Loaded load={load}>
        {(nodes) => {
          const ready = nodes.filter(({ state }) => state === "ready");
          return (
            <div class="stack">
              <div class="card stats">
                <Stat name="Ready">
                  {count(ready.length)} of {count(nodes.length)}
                </Stat>
                <Stat name="Workspaces and sandboxes">
                  {count(sum(nodes.map((node) => node.workspaceCount + node.sandboxCount)))}
                </Stat>
                <Stat name="CPU reserved">
                  <Reserved nodes={ready} of="cpuMillicores" />
                </Stat>
                <Stat name="Memory reserved">
                  <Reserved nodes={ready} of="memoryBytes" />
                </Stat>
              </div>
              <Table
                label="Nodes"
                rows={nodes}
                keyOf={({ name }) => name}
                empty={<Empty title="No node has joined" command="bothy admin node invite node-1" />}
                columns={[
                  { name: "Name", cell: (row) => row.name },
                  { name: "State", cell: Standing },
                  { name: "CPU", is: "minor", cell: (row) => <Reserved nodes={[row]} of="cpuMillicores" /> },
                  { name: "Memory", is: "minor", cell: (row) => <Reserved nodes={[row]} of="memoryBytes" /> },
                  {
                    name: "Holds",
                    is: "minor",
                    cell: (row) => (
                      <>
                        {plural(row.workspaceCount, "workspace")}
                        {row.sandboxCount > 0 && `, ${plural(row.sandboxCount, "sandbox", "sandboxes")}`}
                      </>
                    ),
                  },
                  {
                    name: "Labels",
                    is: "wide minor",
                    cell: (row) =>
                      [row.tenant && `only for ${row.tenant}`, pairs(row.labels)].filter(Boolean).join(", "),
                  },
                  { name: "Actions", is: "actions", cell: (row) => <Actions {...row} /> },
                ]}
              />
            </div>
          );
        }}
      </Loaded>
    </Page>
  );
}

export function Queue() {
  const load = useLoad((api) => api.cluster.explain(), [], 2 * SECOND);
  return (
    <Page title="Queue">
      <Loaded load={load}>
        {({ waits, totalCount }) => (
          <>
            <Table
              label="Queue"
              rows={waits}
              empty={
                <Empty title="Nothing waits">
                  Requests come here while no node has room, and so do workspaces that have to move.
                </Empty>
              }
              columns={[
                { name: "What", cell: (row) => `${row.kind} ${row.name}` },
                { name: "Tenant", is: "minor", cell: (row) => row.tenant },
                {
                  name: "Needs",
                  is: "minor",
                  cell: ({ resources }) => `${cores(resources.cpuMillicores)}, ${bytes(resources.memoryBytes)}`,
                },
                {
                  name: "Why",
                  is: "wide",
                  cell: (row) => (
                    <details>
                      <summary>{sentence(row.message)}</summary>
                      {Object.entries(row.nodeReasons).map(([node, why]) => (
                        <div key={node}>
                          {node}: {why}
                        </div>
                      ))}
                    </details>
                  ),
                },
                { name: "Gives up", is: "minor", cell: (row) => <When time={row.deadlineTime} /> },
              ]}
            />
            {totalCount > waits.length && <p class="muted">And {count(totalCount - waits.length)} more.</p>}
          </>
        )}
      </Loaded>
    </Page>
  );
}
