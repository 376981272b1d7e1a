import type { Snapshot } from "sdk/generated/types.js";
import { collect } from "../../api/client.js";
import { useLoad } from "../../api/load.js";
import { useMay } from "../../api/session.js";
import { bytes } from "../../format.js";
import { go, href } from "../../router.js";
import { Action, Field } from "../../ui/form.js";
import { Empty, Loaded, Section, When } from "../../ui/parts.js";
import { Table } from "../../ui/table.js";
import type { Of } from "./page.js";

function Actions({ snapshot: { id, name, workspaceId } }: { snapshot: Snapshot }) {
  const named = { workspace: workspaceId, snapshot: id };
  return (
    <>
      <Action label="Restore" ask={`Restore ${name}?`} run={(api) => api.snapshot.restore(named)}>
        <p>The workspace's processes end, and all that it has written since is lost.</p>
      </Action>
      <Action
        label="Fork"
        ask={`A new workspace from ${name}`}
        run={async (api, field) => {
          const { workspaces } = await api.workspace.fork({ ...named, names: [field("name")] });
          go(href(["workspaces", workspaces[0]?.id ?? ""]));
        }}
      >
        <Field label="Name" name="name" required />
      </Action>
      <Action label="Delete" look="danger" ask={`Delete ${name}?`} run={(api) => api.snapshot.delete(named)} />
    </>
  );
}

export function Snapshots({ workspace: { id: workspace } }: Of) {
  const load = useLoad(async (api) => (await collect(api.snapshot.list({ workspace }))).reverse(), [workspace]),
    mayChange = useMay("write");
  const take = (
    <Action
      label="Take a snapshot"
      look="primary"
      ask="A snapshot of the disk"
      run={(api, field) => api.snapshot.create({ workspace, name: field("name") })}
    >
      <Field label="Name" name="name" hint="Default: its id" />
    </Action>
  );
  return (
    <Section title="Snapshots" actions={mayChange && take}>
      <Loaded load={load}>
        {(rows) => (
          <Table
            label="Snapshots"
            rows={rows}
            keyOf={({ id }) => id}
            empty={<Empty title="No snapshots">One keeps the disk as it is, to restore or fork later.</Empty>}
            columns={[
              { name: "Name", is: "wide", cell: (row) => row.name },
              { name: "Taken", cell: (row) => <When time={row.createTime} /> },
              { name: "Size", is: "number minor", cell: (row) => bytes(row.sizeBytes) },
              { name: "Stored", is: "minor", cell: (row) => (row.stored ? "yes" : "not yet") },
              mayChange && { name: "Actions", is: "actions", cell: (row) => <Actions snapshot={row} /> },
            ]}
          />
        )}
      </Loaded>
    </Section>
  );
}
