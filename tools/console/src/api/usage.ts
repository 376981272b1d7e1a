// Exports of usage, as rows.
import type { Api, UsageServiceExportRequest } from "sdk/generated/types.js";
import type { Input } from "sdk/values.js";
import { ROWS_MAX } from "./client.js";

export type UsageRow = Record<string, string | number | undefined> & { time: string; cost: number; currency: string };

export async function usageRows(api: Api, request: Input<UsageServiceExportRequest>): Promise<UsageRow[]> {
  const rows: UsageRow[] = [],
    decoder = new TextDecoder();
  for await (const { data } of api.usage.export({ ...request, format: "jsonl" })) {
    for (const line of decoder.decode(data).split("\n")) if (line) rows.push(JSON.parse(line) as UsageRow);
    if (rows.length > ROWS_MAX)
      throw new Error("there are too many rows to draw; choose a shorter time, or a coarser group");
  }
  return rows;
}
