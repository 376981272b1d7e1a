// A table. A long one has only the rows near the view in the page, so its length costs nothing.
import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";

const WHOLE_ROWS_MAX = 200,
  ROW_PX = 41,
  WINDOW_ROWS = 80,
  STEP_ROWS = 10;

export interface Column<Row> {
  name: string;
  cell: (row: Row) => ComponentChildren;
  /** Any of: "number", "actions", "wide", and "minor", which a phone leaves out. */
  is?: string;
}

interface TableProps<Row> {
  label: string;
  rows: Row[];
  columns: (Column<Row> | false)[];
  /** Rows that hold a dialog need it, or the dialog could end up on another row as the list changes. */
  keyOf?: (row: Row) => string;
  empty?: ComponentChildren;
}

export function Table<Row>({ label, rows, columns, keyOf, empty }: TableProps<Row>) {
  const [step, setStep] = useState(0),
    isLong = rows.length > WHOLE_ROWS_MAX,
    shown = columns.filter((each) => each !== false);
  if (rows.length === 0) return <>{empty}</>;
  const first = isLong ? Math.max(0, Math.min((step - 2) * STEP_ROWS, rows.length - WINDOW_ROWS)) : 0;
  const end = isLong ? first + WINDOW_ROWS : rows.length;
  const gap = (key: string, length: number) =>
    length > 0 && <tr key={key} aria-hidden style={{ height: `${length * ROW_PX}px` }} />;
  return (
    <div
      class={isLong ? "table long" : "table"}
      role="group"
      aria-label={label}
      tabIndex={0}
      onScroll={(event) => {
        setStep(Math.floor(event.currentTarget.scrollTop / ROW_PX / STEP_ROWS));
      }}
    >
      <table aria-label={label} aria-rowcount={rows.length + 1}>
        <thead>
          <tr>
            {shown.map(({ name, is }) => (
              <th key={name} class={is}>
                <span>{name}</span>
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {gap(" above", first)}
          {rows.slice(first, end).map((row, at) => (
            <tr key={keyOf?.(row) ?? first + at} aria-rowindex={first + at + 2}>
              {shown.map(({ name, cell, is }) => (
                <td key={name} class={is}>
                  {cell(row)}
                </td>
              ))}
            </tr>
          ))}
          {gap(" below", rows.length - end)}
        </tbody>
      </table>
    </div>
  );
}
