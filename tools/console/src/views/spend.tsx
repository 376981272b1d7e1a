import { useContext } from "preact/hooks";
import type { UsageFormat, UsagePeriod } from "sdk/generated/types.js";
import { download } from "../api/download.js";
import { CallerContext, useLoad } from "../api/load.js";
import { usageRows } from "../api/usage.js";
import type { UsageRow } from "../api/usage.js";
import { DAY, HOUR, MINUTE, moment, money, SECOND, sum } from "../format.js";
import { amended, go, useParameter, usePlace } from "../router.js";
import { Chart, Swatch } from "../ui/chart.js";
import type { Bar } from "../ui/chart.js";
import { Action, Choice, Filter } from "../ui/form.js";
import { Empty, Loaded, Page } from "../ui/parts.js";
import { Table } from "../ui/table.js";
import { GroupChoice } from "./group_choice.js";
import { breakDown, periodFor, SERIES_MAX } from "./spend_series.js";
import type { Breakdown, Period } from "./spend_series.js";

const SPANS: Record<string, [label: string, ms: number] | undefined> = {
  "2m": ["2 minutes", 2 * MINUTE],
  "1h": ["Hour", HOUR],
  "24h": ["24 hours", DAY],
  "7d": ["7 days", 7 * DAY],
  "30d": ["30 days", 30 * DAY],
  "1y": ["Year", 365 * DAY],
};

interface Range {
  startMs: number;
  endMs: number;
  period: Period;
}

/** `from` and `to` are a bar that was zoomed into; otherwise it is the `last` so long, up to now. */
function rangeOf(query: URLSearchParams, nowMs: number): Range {
  const startMs = Number(query.get("from")),
    endMs = Number(query.get("to"));
  if (startMs > 0 && endMs > startMs) return { startMs, endMs, period: periodFor(endMs - startMs) };
  const spanMs = SPANS[query.get("last") ?? ""]?.[1] ?? 30 * DAY,
    period = periodFor(spanMs),
    unitMs = Math.min(DAY, period.length(0));
  const end = Math.ceil(nowMs / unitMs) * unitMs;
  return { startMs: end - spanMs, endMs: end, period };
}

function Totals({
  breakdown: { currency, totals, series, bars },
  range: { startMs, endMs, period },
}: {
  breakdown: Breakdown;
  range: Range;
}) {
  const total = sum(totals.map(([, cost]) => cost)),
    format = (cost: number) => money(cost, currency);
  const zoom = (bar: Bar) => {
    go(amended({ from: bar.startMs, to: bar.endMs }));
  };
  return (
    <div class="stack">
      <Chart
        title={`${format(total)}, by the ${period.name}`}
        series={series}
        bars={bars}
        startMs={startMs}
        endMs={endMs}
        format={format}
        formatTime={period.label}
        onPick={period.name === "second" ? undefined : zoom}
      />
      <Table
        label="Totals"
        rows={totals.map(([name, cost], at) => ({ name, cost, at }))}
        columns={[
          {
            name: "Group",
            is: "wide",
            cell: ({ name, at }) => (
              <>
                <Swatch index={Math.min(at, SERIES_MAX)} />
                {name}
              </>
            ),
          },
          { name: "Cost", is: "number", cell: ({ cost }) => format(cost) },
          { name: "Share", is: "number", cell: ({ cost }) => (total ? `${Math.round((100 * cost) / total)}%` : "–") },
        ]}
      />
    </div>
  );
}

export function Spend() {
  const { query } = usePlace(),
    isEveryTenant = useContext(CallerContext).tenant === "";
  const [project, setProject] = useParameter("project"),
    [workspace, setWorkspace] = useParameter("workspace");
  const groups = {
    ...(isEveryTenant ? { tenant: "Tenant" } : {}),
    project: "Project",
    workspace: "Workspace",
    api_key: "API key",
  };
  const by = query.get("by") ?? (isEveryTenant ? "tenant" : "project"),
    isZoomed = query.has("from"),
    now = rangeOf(query, Date.now());
  const chosen = ({ startMs, endMs }: Range) => ({
    project,
    workspace,
    startTime: new Date(startMs),
    endTime: new Date(endMs),
  });
  const load = useLoad(
    async (api) => {
      const range = rangeOf(query, Date.now()),
        rows = await usageRows(api, { ...chosen(range), period: range.period.name, groupBy: [by] });
      const nameOf = (row: UsageRow) =>
        (isEveryTenant && by !== "tenant" ? `${String(row.tenant)} / ` : "") + String(row[by] || "(none)");
      return { range, breakdowns: breakDown(rows, nameOf, range.period) };
    },
    [query.toString()],
    now.period.name === "second" ? SECOND : 15 * SECOND,
  );
  const save = (
    <Action
      label="Download"
      ask="Download this time's usage"
      run={(api, field) => {
        const format = field("format") as UsageFormat,
          request = { ...chosen(now), format, period: field("period") as UsagePeriod };
        return download(
          `usage.${format === "jsonl" ? "jsonl" : "csv"}`,
          api.usage.export(request),
          (part) => part.data,
        );
      }}
    >
      <Choice
        label="A row for each workspace and"
        name="period"
        initial={now.period.name}
        options={{ second: "Second", minute: "Minute", hour: "Hour", day: "Day", month: "Month" }}
      />
      <Choice label="Format" name="format" options={{ csv: "CSV", focus: "FOCUS", jsonl: "JSON Lines" }} />
    </Action>
  );
  const spans = Object.fromEntries(Object.entries(SPANS).map(([key, span]) => [key, span?.[0] ?? key]));
  return (
    <Page title="Spend" actions={save}>
      <div class="row filters">
        <Choice
          label="The last"
          options={isZoomed ? { "": "(zoomed in)", ...spans } : spans}
          initial={isZoomed ? "" : (query.get("last") ?? "30d")}
          onChange={(last) => {
            go(amended({ last, from: "", to: "" }));
          }}
        />
        <GroupChoice options={groups} />
        <Filter label="Project" value={project} onChange={setProject} placeholder="Any" />
        <Filter label="Workspace" value={workspace} onChange={setWorkspace} placeholder="Any" />
        {isZoomed && (
          <button
            onClick={() => {
              history.back();
            }}
          >
            Zoom out
          </button>
        )}
      </div>
      <p class="muted">
        {moment(now.startMs)} to {moment(now.endMs)}, at list prices.{" "}
        {now.period.name !== "second" && "Choose a bar to zoom in."}
      </p>
      <Loaded load={load}>
        {({ range, breakdowns }) =>
          breakdowns.length ? (
            breakdowns.map((each) => <Totals key={each.currency} breakdown={each} range={range} />)
          ) : (
            <Empty title="Nothing was used in this time" />
          )
        }
      </Loaded>
    </Page>
  );
}
