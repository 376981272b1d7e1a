import { useState } from "preact/hooks";
import type { Quota, Tenant } from "sdk/generated/types.js";
import { collect } from "../api/client.js";
import { useLoad } from "../api/load.js";
import { bytes, cores, count } from "../format.js";
import { Action, Field, Filter, Notice } from "../ui/form.js";
import type { Run } from "../ui/form.js";
import { Badge, Empty, Loaded, Meter, Page } from "../ui/parts.js";
import { Table } from "../ui/table.js";

const GIB = 2 ** 30;
const LIMITS: [key: keyof Quota, label: string, unit: number][] = [
  ["workspaces", "Workspaces", 1],
  ["sandboxes", "Sandboxes", 1],
  ["cpuMillicores", "Cores", 1000],
  ["memoryBytes", "Memory, in GiB", GIB],
  ["diskBytes", "Disk, in GiB", GIB],
  ["createsPerSecond", "Creates a second", 1],
  ["requestsPerSecond", "Requests a second", 1],
];

const quotaFrom = (field: (name: string) => string) =>
  Object.fromEntries(LIMITS.map(([key, , unit]) => [key, Math.ceil(Number(field(key)) * unit)]));

function QuotaFields({ quota }: { quota?: Quota }) {
  return (
    <>
      <p class="muted">An empty limit is none.</p>
      <div class="row halves">
        {LIMITS.map(([key, label, unit]) => (
          <Field
            key={key}
            label={label}
            name={key}
            kind="number"
            initial={quota?.[key] ? String(quota[key] / unit) : ""}
          />
        ))}
      </div>
    </>
  );
}

function NewTenant() {
  const [secret, setSecret] = useState("");
  const create: Run = async (api, field) => {
    setSecret((await api.tenant.create({ name: field("name"), quota: quotaFrom(field), createKey: true })).secret);
  };
  return (
    <>
      <Action label="Create" look="primary" ask="A new tenant" run={create}>
        <Field label="Name" name="name" required />
        <QuotaFields />
      </Action>
      {secret && (
        <Notice
          title="The key of its admin"
          onClose={() => {
            setSecret("");
          }}
        >
          <code class="secret">{secret}</code>
        </Notice>
      )}
    </>
  );
}

function Actions({ name: tenant, state, quota }: Tenant) {
  return (
    <>
      <Action
        label="Set quota"
        ask={`The quota of ${tenant}`}
        run={(api, field) => api.tenant.update({ tenant, quota: quotaFrom(field) })}
      >
        <QuotaFields quota={quota} />
      </Action>
      {state === "suspended" ? (
        <Action label="Resume" run={(api) => api.tenant.resume({ tenant })} />
      ) : (
        <Action
          label="Suspend"
          look="danger"
          ask={`Suspend ${tenant}?`}
          run={(api, field) => api.tenant.suspend({ tenant, message: field("message") })}
        >
          <p>Its tokens and routes are refused, and its workspaces stop. Nothing is deleted.</p>
          <Field label="Why, for the tenant to read" name="message" />
        </Action>
      )}
    </>
  );
}

export function Tenants() {
  const load = useLoad((api) => collect(api.tenant.list()), []),
    [text, setText] = useState("");
  const use = (name: string, key: keyof Quota, format: (value: number) => string) => ({
    name,
    is: "minor",
    cell: (row: Tenant) => <Meter used={row.used?.[key] ?? 0} limit={row.quota[key]} format={format} />,
  });
  return (
    <Page
      title="Tenants"
      actions={
        <>
          <Filter label="Find" value={text} onChange={setText} isEager />
          <NewTenant />
        </>
      }
    >
      <Loaded load={load}>
        {(rows) => (
          <Table
            label="Tenants"
            rows={rows.filter((row) => `${row.name} ${row.externalId}`.toLowerCase().includes(text.toLowerCase()))}
            keyOf={({ name }) => name}
            empty={<Empty title="No tenant matches" />}
            columns={[
              {
                name: "Name",
                is: "wide",
                cell: (row) => (
                  <>
                    {row.name} {row.state !== "active" && <Badge state={row.state} />}{" "}
                    <span class="muted">{row.stateMessage || row.externalId}</span>
                  </>
                ),
              },
              use("Workspaces", "workspaces", count),
              use("Sandboxes", "sandboxes", count),
              use("CPU", "cpuMillicores", cores),
              use("Memory", "memoryBytes", bytes),
              use("Disk", "diskBytes", bytes),
              { name: "Actions", is: "actions", cell: (row) => <Actions {...row} /> },
            ]}
          />
        )}
      </Loaded>
    </Page>
  );
}
