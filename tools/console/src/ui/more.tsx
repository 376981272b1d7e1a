// For lists that have no end worth loading.
import { useState } from "preact/hooks";
import { ROWS_MAX } from "../api/client.js";
import { count } from "../format.js";

const FIRST_ROWS = 200,
  GROWTH = 5;

interface Reach {
  most: number;
  grow: () => void;
}

export function useMore(): Reach {
  const [most, setMost] = useState(FIRST_ROWS);
  return {
    most,
    grow: () => {
      setMost(Math.min(ROWS_MAX, most * GROWTH));
    },
  };
}

export function More({ of, most, grow }: { of: unknown[] } & Reach) {
  if (of.length < most) return null;
  return (
    <p class="row muted">
      These are the first {count(most)}. {most < ROWS_MAX && <button onClick={grow}>Show more</button>}
    </p>
  );
}
