// Views get their data from here.
import { createContext } from "preact";
import { useContext, useEffect, useState } from "preact/hooks";
import type { Api } from "sdk/generated/types.js";
import { makeApi } from "./client.js";
import type { Caller } from "./client.js";

/** A slow load is repeated seldom: it takes at most a tenth of the time. */
const REST_FACTOR = 9,
  USUAL_EVERY_MS = 5000;
export const ONCE = Infinity;

export const CallerContext = createContext<Caller>({ secret: "" });
export const useApi = (): Api => makeApi(useContext(CallerContext));

export interface Load<T> {
  /** Absent until the first answer. It stays when a later load fails. */
  value?: T;
  error?: Error;
  /** More is coming. */
  isPartial?: boolean;
  retry: () => void;
}

const changes = new EventTarget();
/** After a change: every view that repeats its load does so now. */
export const reloadAll = (): boolean => changes.dispatchEvent(new Event("change"));

function rest(ms: number, signal: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    const over = new AbortController(),
      options = { signal: over.signal };
    const end = () => {
      over.abort();
      resolve();
    };
    const endIfSeen = () => {
      if (!document.hidden) end();
    };
    AbortSignal.timeout(Math.ceil(ms)).addEventListener("abort", endIfSeen, options);
    document.addEventListener("visibilitychange", endIfSeen, options);
    changes.addEventListener("change", end, options);
    signal.addEventListener("abort", end, options);
  });
}

/** Runs `load` when `keys` change, and again every `everyMs` while the page can be seen. It may `show` part early. */
export function useLoad<T>(
  load: (api: Api, show: (part: T) => void) => Promise<T>,
  keys: unknown[],
  everyMs = USUAL_EVERY_MS,
): Load<T> {
  const caller = useContext(CallerContext),
    [tries, setTries] = useState(0);
  const key = JSON.stringify([caller.secret, caller.tenant, tries, keys]);
  const [state, setState] = useState<Omit<Load<T>, "retry"> & { key?: string }>({});
  useEffect(() => {
    const stop = new AbortController(),
      api = makeApi(caller, stop.signal);
    let whole: T | undefined,
      seen: T | undefined,
      changeCount = 0;
    const set = (next: Omit<Load<T>, "retry">) => {
      seen = next.value;
      if (!stop.signal.aborted) setState({ ...next, key });
    };
    const show = (part: T) => {
      if (whole === undefined) set({ value: part, isPartial: true });
    };
    changes.addEventListener("change", () => changeCount++, { signal: stop.signal });
    void (async () => {
      do {
        const startMs = performance.now(),
          countBefore = changeCount;
        await load(api, show).then(
          (value) => {
            set({ value: (whole = value) });
          },
          (error: unknown) => {
            set({ value: seen, error: error as Error });
          },
        );
        if (everyMs === ONCE) return;
        if (changeCount === countBefore)
          await rest(Math.max(everyMs, REST_FACTOR * (performance.now() - startMs)), stop.signal);
      } while (!stop.signal.aborted);
    })();
    return () => {
      stop.abort();
    };
  }, [key]);
  return {
    ...(state.key === key ? state : {}),
    retry: () => {
      setTries(tries + 1);
    },
  };
}
