import { useEffect, useRef, useState } from "preact/hooks";
import { useApi } from "../../api/load.js";
import { Empty, Failure } from "../../ui/parts.js";
import type { Of } from "./page.js";

export function Terminal({ workspace }: Of) {
  const api = useApi(),
    screen = useRef<HTMLDivElement>(null),
    leave = useRef<HTMLButtonElement>(null);
  const [turn, setTurn] = useState(0),
    [end, setEnd] = useState<string | Error>();
  useEffect(() => {
    if (!turn) return;
    const stop = new AbortController();
    setEnd(undefined);
    void import("./shell_session.js")
      .then(({ runShell }) =>
        runShell(api, workspace.id, screen.current as HTMLElement, () => leave.current?.focus(), stop.signal),
      )
      .catch((error: unknown) => error as Error)
      .then((outcome) => {
        if (!stop.signal.aborted) setEnd(outcome);
      });
    return () => {
      stop.abort();
    };
  }, [turn]);
  const start = () => {
    setTurn(turn + 1);
  };
  if (!turn)
    return (
      <Empty title={`A shell in ${workspace.name}`}>
        <button class="primary" onClick={start}>
          Open a terminal
        </button>
      </Empty>
    );
  return (
    <div class="stack">
      {end instanceof Error && <Failure error={end} retry={start} />}
      {typeof end === "string" && (
        <div class="notice" role="status">
          {end}
          <button onClick={start}>Open another</button>
        </div>
      )}
      <div class="screen">
        <div ref={screen} />
      </div>
      <div class="row spread">
        <span class="muted">Shift+Escape takes the keyboard out of the terminal.</span>
        <button
          ref={leave}
          onClick={() => {
            setTurn(0);
          }}
        >
          Close
        </button>
      </div>
    </div>
  );
}
