import type { Api, EgressDecision } from "sdk/generated/types.js";
import { collect } from "../../api/client.js";
import { useLoad } from "../../api/load.js";
import { useMay } from "../../api/session.js";
import { count } from "../../format.js";
import { Action } from "../../ui/form.js";
import { Empty, Facts, Loaded, Section, When } from "../../ui/parts.js";
import { Table } from "../../ui/table.js";
import type { Of } from "./page.js";

const DECISIONS_MAX = 1000;

function ruleFor({ host, port }: EgressDecision): string {
  return (host.includes(":") ? `[${host}]` : host) + (port ? `:${port}` : "");
}

/** The latest refusal of each host, with the count of them all. */
async function deniedHosts(api: Api, workspace: string): Promise<EgressDecision[]> {
  const hosts = new Map<string, EgressDecision>();
  for (const each of await collect(
    api.egress.listDecisions({ workspace, onlyDenied: true, newestFirst: true }),
    DECISIONS_MAX,
  )) {
    const latest = hosts.get(ruleFor(each));
    if (latest) latest.count += each.count;
    else hosts.set(ruleFor(each), each);
  }
  return [...hosts.values()];
}

export function Network({ workspace: { id: workspace, name, egress } }: Of) {
  const load = useLoad((api) => deniedHosts(api, workspace), [workspace]),
    mayChange = useMay("write");
  const allow = (row: EgressDecision) => {
    const rule = ruleFor(row);
    if (egress?.allow.includes(rule)) return "Allowed now";
    return (
      row.reason === "NOT_ALLOWED" &&
      row.host && (
        <Action
          label="Allow"
          ask={`Let ${name} reach ${rule}?`}
          run={(api) => api.egress.update({ workspace, policy: { allow: [rule] } })}
        >
          <p>Any of its programs can then send that host what it likes.</p>
        </Action>
      )
    );
  };
  return (
    <>
      <div class="card">
        <Facts
          of={{
            "It may reach": egress?.allow.join(", ") || "nothing",
            Except: egress?.deny.join(", "),
            "And the hosts of these secrets": egress?.secrets.join(", "),
          }}
        />
      </div>
      <Section title="Denied hosts">
        <Loaded load={load}>
          {(rows) => (
            <Table
              label="Denied hosts"
              rows={rows}
              keyOf={ruleFor}
              empty={<Empty title="Nothing has been denied" />}
              columns={[
                { name: "Host", cell: (row) => (row.host ? ruleFor(row) : "several") },
                { name: "Why", is: "wide minor", cell: (row) => row.message },
                { name: "Tries", is: "number", cell: (row) => count(row.count) },
                { name: "Latest", is: "minor", cell: (row) => <When time={row.time} /> },
                mayChange && { name: "Actions", is: "actions", cell: allow },
              ]}
            />
          )}
        </Loaded>
      </Section>
    </>
  );
}
