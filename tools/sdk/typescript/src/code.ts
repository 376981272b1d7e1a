// A run of code, gathered into its result.
import type * as types from "./generated/types.js";

const KEPT_BYTES_DEFAULT = 64 << 20;

export interface Showing {
  /** Each is called as that comes. */
  onStdout?: (text: string) => unknown;
  onStderr?: (text: string) => unknown;
  onValue?: (value: types.CodeValue) => unknown;
  /** How much output and values the result keeps. Default 64 MiB. */
  maxOutputBytes?: number;
}

export interface CodeResult extends types.CodeFinished {
  stdout: string;
  stderr: string;
  /** Its pictures, what it gave to `display`, and its last value, in their order. */
  values: types.CodeValue[];
  /** Of the last expression, and that as the language's own prompt would print it. */
  value?: types.CodeValue;
  text?: string;
  error?: types.CodeError;
  /** Past `maxOutputBytes`. */
  droppedBytes: number;
}

function weigh({ table, png, jpeg, text, svg, html, markdown, latex, json }: types.CodeValue): number {
  const cells = table?.rows.flatMap((row) => row.cells) ?? [];
  return [png, jpeg, text, svg, html, markdown, latex, json, ...cells].reduce((sum, form) => sum + form.length, 0);
}

/** @internal */
export async function gather(
  events: AsyncIterable<types.CodeServiceRunResponse>,
  { onStdout, onStderr, onValue, maxOutputBytes: room = KEPT_BYTES_DEFAULT }: Showing,
): Promise<CodeResult> {
  const result: CodeResult = { stdout: "", stderr: "", values: [], runCount: 0, timedOut: false, droppedBytes: 0 };
  for await (const { stdout, stderr, value, error, finished } of events) {
    const size = value ? weigh(value) : ((stdout ?? stderr)?.length ?? 0),
      fits = size <= room;
    if (fits) room -= size;
    else result.droppedBytes += size;
    if (stdout ?? stderr) {
      const text = new TextDecoder("utf-8", { ignoreBOM: true }).decode(stdout ?? stderr);
      await (stdout ? onStdout : onStderr)?.(text);
      if (fits) result[stdout ? "stdout" : "stderr"] += text;
    }
    if (value) await onValue?.(value);
    if (value && fits) result.values.push(value);
    Object.assign(result, value?.last && { value, text: value.text }, error && { error }, finished);
  }
  return result;
}
