// The seconds that are billed, as they arrive.
import { useLoad } from "../../api/load.js";
import { usageRows } from "../../api/usage.js";
import { bytes, clock, cores, MINUTE, money, SECOND } from "../../format.js";
import { Chart } from "../../ui/chart.js";
import type { Bar } from "../../ui/chart.js";
import { Loaded } from "../../ui/parts.js";
import type { Of } from "./page.js";

const SPAN_MS = 2 * MINUTE;

export function Graphs({ workspace: { id, resources } }: Of) {
  const load = useLoad(
    async (api) => {
      const endMs = Date.now() - SECOND,
        startMs = endMs - SPAN_MS;
      return { startMs, endMs, rows: await usageRows(api, { workspace: id, startTime: new Date(startMs) }) };
    },
    [id],
    SECOND,
  );
  return (
    <Loaded load={load}>
      {({ startMs, endMs, rows }) => {
        // A second has two rows if the state changed in it: amounts add up, and levels do not.
        const bars = (join: (one: number, other: number) => number, ...columns: string[]): Bar[] => {
          const all = new Map<number, number[]>();
          for (const row of rows.filter(({ kind }) => kind === "workspace")) {
            const ms = Date.parse(row.time);
            all.set(
              ms,
              columns.map((column, at) => join(all.get(ms)?.[at] ?? 0, Number(row[column]))),
            );
          }
          return [...all].map(([ms, values]) => ({ startMs: ms, endMs: ms + SECOND, values }));
        };
        const add = (one: number, other: number) => one + other,
          shared = { startMs, endMs, formatTime: clock };
        return (
          <div class="cards charts">
            <Chart
              title={`CPU, of ${cores(resources.cpuMillicores)}`}
              series={["CPU"]}
              bars={bars(add, "cpu_used_us")}
              least={1e5}
              format={(us) => cores(us / 1000)}
              {...shared}
            />
            <Chart
              title={`Memory, of ${bytes(resources.memoryBytes)}`}
              series={["Memory"]}
              bars={bars(Math.max, "memory_used_bytes")}
              least={16 << 20}
              format={bytes}
              {...shared}
            />
            <Chart
              title="Traffic a second"
              series={["In", "Out"]}
              bars={bars(add, "ingress_bytes", "egress_bytes")}
              least={1024}
              format={bytes}
              {...shared}
            />
            <Chart
              title="Cost a second"
              series={["Cost"]}
              bars={bars(add, "cost")}
              format={(cost) => money(cost, rows[0]?.currency ?? "")}
              {...shared}
            />
          </div>
        );
      }}
    </Loaded>
  );
}
