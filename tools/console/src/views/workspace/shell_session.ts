// Joins xterm.js to a shell. A browser cannot stream a request, so keys go by Write and output comes by Read.
import { FitAddon } from "@xterm/addon-fit";
import { Terminal } from "@xterm/xterm";
import { hasReason } from "sdk/errors.js";
import type { Api } from "sdk/generated/types.js";
import { HOUR, SECOND } from "../../format.js";

const SIGHUP = 1,
  WRITE_CHARS_MAX = 16 << 10,
  RETRIES_MAX = 30;
/** For a shell whose browser crashed, and so could not end it. */
const LIFETIME_MS = 12 * HOUR;

interface Shell {
  workspace: string;
  processId: string;
}

/** One call at a time, so that keys arrive in order. */
function typist(api: Api, shell: Shell, screen: Terminal): (keys: string) => void {
  let waiting = "",
    isSending = false;
  const send = async () => {
    for (isSending = true; waiting;) {
      const stdin = Array.from(waiting.slice(0, WRITE_CHARS_MAX + 1))
        .slice(0, WRITE_CHARS_MAX / 2)
        .join("");
      waiting = waiting.slice(stdin.length);
      await api.process.write({ ...shell, stdin }).catch((error: unknown) => {
        waiting = ""; // The rest of a command, without its start, could be a different command.
        if (!hasReason(error, "PROCESS_ENDED"))
          screen.writeln(`\r\n[Some keys may not have arrived: ${(error as Error).message}]`);
      });
    }
    isSending = false;
  };
  return (keys) => {
    waiting += keys;
    if (!isSending) void send();
  };
}

async function relay(api: Api, shell: Shell, screen: Terminal, signal: AbortSignal): Promise<string> {
  for (let stdoutOffsetBytes = 0, retries = 0; !signal.aborted;) {
    try {
      for await (const { stdout, exited } of api.process.read({ ...shell, stdoutOffsetBytes, follow: true })) {
        retries = 0;
        if (exited) return exited.interruption?.message ?? `The shell ended with status ${exited.exitCode}.`;
        if (!stdout) continue;
        await new Promise<void>((drawn) => {
          screen.write(stdout.content, drawn);
        });
        stdoutOffsetBytes = stdout.offsetBytes + stdout.content.length;
      }
    } catch (error) {
      if (!hasReason(error, "CONNECTION_LOST", "UNAVAILABLE") || ++retries > RETRIES_MAX) throw error;
    }
    await new Promise((resume) => setTimeout(resume, SECOND));
  }
  return "";
}

/** Says how the shell ended. `signal` ends it, and takes the terminal away. */
export async function runShell(
  api: Api,
  workspace: string,
  box: HTMLElement,
  onLeave: () => void,
  signal: AbortSignal,
): Promise<string> {
  signal.throwIfAborted();
  const screen = new Terminal({
    fontFamily: getComputedStyle(box).fontFamily,
    fontSize: 13,
    theme: { background: "#101412" },
  });
  const fit = new FitAddon(),
    observer = new ResizeObserver(() => {
      if (box.clientWidth) fit.fit();
    });
  screen.loadAddon(fit);
  screen.open(box);
  fit.fit();
  signal.addEventListener("abort", () => {
    observer.disconnect();
    screen.dispose();
  });
  screen.attachCustomKeyEventHandler((event) => {
    const isLeaving = event.key === "Escape" && event.shiftKey;
    if (isLeaving) onLeave();
    return !isLeaving;
  });
  const terminal = { columns: screen.cols, rows: screen.rows },
    env = { TERM: "xterm-256color" };
  const { processId } = await api.process.start({
    workspace,
    shell: 'exec "$0" -l',
    env,
    terminal,
    timeoutMs: LIFETIME_MS,
  });
  const shell = { workspace, processId },
    ignore = () => undefined;
  const hangUp = () => {
    api.process.signal({ ...shell, signal: SIGHUP }).catch(ignore);
  };
  if (signal.aborted) hangUp();
  signal.throwIfAborted();
  signal.addEventListener("abort", hangUp);
  addEventListener("pagehide", hangUp, { signal });
  screen.onData(typist(api, shell, screen));
  screen.onResize(({ cols, rows }) => {
    api.process.resize({ ...shell, terminal: { columns: cols, rows } }).catch(ignore);
  });
  observer.observe(box);
  screen.focus();
  return relay(api, shell, screen, signal);
}
