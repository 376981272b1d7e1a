// From the rows of an export to the bars of a chart. No I/O.
import type { UsagePeriod } from "sdk/generated/types.js";
import type { UsageRow } from "../api/usage.js";
import { clock, DAY, HOUR, MINUTE, SECOND } from "../format.js";
import type { Bar } from "../ui/chart.js";

export const SERIES_MAX = 7;
const BARS_MAX = 180;
/** Days and months begin in the tenant's time zone. This long after, UTC has the same date, from UTC-10 to UTC+13. */
const INTO_DAY_MS = 13.5 * HOUR;

export interface Period {
  name: UsagePeriod;
  length: (startMs: number) => number;
  label: (ms: number) => string;
}

const dated = (options: Intl.DateTimeFormatOptions) => (ms: number) =>
  new Date(ms + INTO_DAY_MS).toLocaleDateString(undefined, { ...options, timeZone: "UTC" });

function monthLength(startMs: number): number {
  const date = new Date(startMs + INTO_DAY_MS);
  return new Date(Date.UTC(date.getUTCFullYear(), date.getUTCMonth() + 1, 0)).getUTCDate() * DAY;
}

const MONTH: Period = { name: "month", length: monthLength, label: dated({ month: "short", year: "numeric" }) };
const PERIODS: Period[] = [
  { name: "second", length: () => SECOND, label: clock },
  { name: "minute", length: () => MINUTE, label: (ms) => clock(ms).slice(0, 5) },
  {
    name: "hour",
    length: () => HOUR,
    label: (ms) =>
      new Date(ms).toLocaleString(undefined, {
        month: "short",
        day: "numeric",
        hour: "2-digit",
        minute: "2-digit",
        hourCycle: "h23",
      }),
  },
  { name: "day", length: () => DAY, label: dated({ month: "short", day: "numeric" }) },
];

/** The finest that fits. */
export const periodFor = (spanMs: number): Period =>
  PERIODS.find(({ length }) => spanMs / length(0) <= BARS_MAX) ?? MONTH;

export interface Breakdown {
  currency: string;
  /** The largest first. */
  totals: [name: string, cost: number][];
  /** The first of them, and one for all the others. */
  series: string[];
  bars: Bar[];
}

/** One for each currency, since those do not add up. */
export function breakDown(all: UsageRow[], nameOf: (row: UsageRow) => string, period: Period): Breakdown[] {
  return [...new Set(all.map(({ currency }) => currency))].map((currency) => {
    const rows = all.filter((row) => row.currency === currency),
      costs = new Map<string, number>(),
      bars = new Map<number, Bar>();
    for (const row of rows) costs.set(nameOf(row), (costs.get(nameOf(row)) ?? 0) + row.cost);
    const totals = [...costs].sort((one, other) => other[1] - one[1]),
      named = totals.slice(0, SERIES_MAX).map(([name]) => name);
    const series = totals.length > SERIES_MAX ? [...named, "the others"] : named;
    for (const row of rows) {
      const startMs = Date.parse(row.time),
        at = named.includes(nameOf(row)) ? named.indexOf(nameOf(row)) : SERIES_MAX;
      const bar = bars.get(startMs) ?? {
        startMs,
        endMs: startMs + period.length(startMs),
        values: series.map(() => 0),
      };
      bar.values[at] = (bar.values[at] ?? 0) + row.cost;
      bars.set(startMs, bar);
    }
    return { currency, totals, series, bars: [...bars.values()].sort((one, other) => one.startMs - other.startMs) };
  });
}
