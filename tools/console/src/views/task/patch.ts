// Reads the unified diff of one file. No I/O.

export interface Line {
  kind: "same" | "added" | "removed" | "note";
  text: string;
  /** Its number in the file as it was, and as it is. Each is absent where the line is. */
  before?: number;
  after?: number;
}

export function readPatch(patch: string): Line[] {
  const lines: Line[] = [];
  let before = 0,
    after = 0;
  for (const line of patch.split("\n").slice(0, -1)) {
    const hunk = /^@@ -(\d+)\S* \+(\d+)/.exec(line),
      text = line.slice(1).replace(/\r$/, "");
    if (hunk) [before, after] = [Number(hunk[1]), Number(hunk[2])];
    else if (lines.length === 0) continue; // The names of the two sides.
    if (line.startsWith("+")) lines.push({ kind: "added", text, after: after++ });
    else if (line.startsWith("-")) lines.push({ kind: "removed", text, before: before++ });
    else if (line.startsWith(" ")) lines.push({ kind: "same", text, before: before++, after: after++ });
    else lines.push({ kind: "note", text: line });
  }
  return lines;
}
