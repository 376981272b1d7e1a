import { useContext } from "preact/hooks";
import type { AuditItem } from "sdk/generated/types.js";
import { CallerContext, useLoad } from "../api/load.js";
import { clock, count, DAY, HOUR, MINUTE, moment, pairs } from "../format.js";
import { useParameter } from "../router.js";
import { Choice, Filter } from "../ui/form.js";
import { More, useMore } from "../ui/more.js";
import { Badge, Empty, Loaded, Page } from "../ui/parts.js";
import { Table } from "../ui/table.js";

const SPANS = {
  "10m": ["10 minutes", 10 * MINUTE],
  "1h": ["Hour", HOUR],
  "24h": ["24 hours", DAY],
  "30d": ["30 days", 30 * DAY],
} as const;

function Deed({ item }: { item: AuditItem }) {
  const target = pairs(item.target);
  return (
    <span class="clamp" title={target}>
      {item.method}
      {item.count > 1 && ` × ${count(item.count)}`} <span class="muted minor">{target}</span>
    </span>
  );
}

export function Audit() {
  const [last, setLast] = useParameter("last"),
    [principal, setPrincipal] = useParameter("principal");
  const [method, setMethod] = useParameter("method"),
    [target, setTarget] = useParameter("target");
  const span = last in SPANS ? (last as keyof typeof SPANS) : "1h",
    more = useMore(),
    isEveryTenant = useContext(CallerContext).tenant === "";
  const load = useLoad(
    async (api) => {
      // The log is read forwards, so go back from now in steps that grow, until there is enough.
      const oldestMs = Date.now() - SPANS[span][1];
      let items: AuditItem[] = [],
        endTime: Date | undefined;
      for (let backMs = MINUTE; items.length < more.most && endTime?.getTime() !== oldestMs; backMs *= 4) {
        const startTime = new Date(Math.max(oldestMs, Date.now() - backMs)),
          step: AuditItem[] = [];
        for await (const item of api.audit.list({ startTime, endTime, principal, method, target }))
          if (step.push(item) > 2 * more.most) step.splice(0, more.most);
        items = [...items, ...step.reverse()];
        endTime = startTime;
      }
      return items.slice(0, more.most);
    },
    [span, principal, method, target, more.most],
  );
  return (
    <Page title="Audit log">
      <div class="row filters">
        <Choice
          label="The last"
          initial={span}
          onChange={setLast}
          options={Object.fromEntries(Object.entries(SPANS).map(([key, [label]]) => [key, label]))}
        />
        <Filter label="Principal" value={principal} onChange={setPrincipal} placeholder="Any" />
        <Filter label="Method" value={method} onChange={setMethod} placeholder="Any" />
        <Filter label="Target" value={target} onChange={setTarget} placeholder="A name or an id" />
      </div>
      <Loaded load={load}>
        {(rows) => (
          <>
            <Table
              label="Audit log"
              rows={rows}
              empty={<Empty title="Nothing in this time matches" />}
              columns={[
                {
                  name: "Time",
                  cell: ({ time }) => (
                    <span title={moment(time)}>{Date.now() - time.getTime() < DAY ? clock(time) : moment(time)}</span>
                  ),
                },
                {
                  name: "Who",
                  is: "minor",
                  cell: (row) => (
                    <span title={row.address}>
                      {row.principal || row.address}
                      {isEveryTenant && row.tenant && ` · ${row.tenant}`}
                    </span>
                  ),
                },
                { name: "What", is: "wide", cell: (row) => <Deed item={row} /> },
                {
                  name: "Result",
                  cell: ({ result }) => (
                    <Badge state={result} tone={result === "OK" || result === "STARTED" ? undefined : "bad"} />
                  ),
                },
              ]}
            />
            <More of={rows} {...more} />
          </>
        )}
      </Loaded>
    </Page>
  );
}
