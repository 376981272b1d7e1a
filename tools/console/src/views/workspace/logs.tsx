import type { Api, OutputPart, ProcessInfo, Service } from "sdk/generated/types.js";
import { collect } from "../../api/client.js";
import { ONCE, useLoad } from "../../api/load.js";
import { clock } from "../../format.js";
import { useParameter } from "../../router.js";
import { Choice } from "../../ui/form.js";
import { Log, LOG_CHARS_MAX, logTail } from "../../ui/log.js";
import { Empty, Loaded } from "../../ui/parts.js";
import type { Of } from "./page.js";

interface Source {
  key: string;
  label: string;
  read: (api: Api) => AsyncIterable<{ stdout?: OutputPart; stderr?: OutputPart }>;
}

const nearEnd = ({ stdoutBytes, stderrBytes }: ProcessInfo | Service) => ({
  stdoutOffsetBytes: Math.max(0, stdoutBytes - LOG_CHARS_MAX),
  stderrOffsetBytes: Math.max(0, stderrBytes - LOG_CHARS_MAX),
  follow: true,
});

async function sources(api: Api, workspace: string): Promise<Source[]> {
  const [services, processes] = await Promise.all([
    collect(api.service.list({ workspace })),
    collect(api.process.list({ workspace, all: true })),
  ]);
  return [
    ...services.map((each): Source => ({
      key: `service:${each.name}`,
      label: `Service ${each.name} (${each.state})`,
      read: (using) => using.service.read({ workspace, service: each.name, ...nearEnd(each) }),
    })),
    ...processes
      .filter(({ kind }) => kind !== "service")
      .reverse()
      .map((each): Source => ({
        key: `process:${each.id}`,
        label: `${clock(each.startTime ?? 0)} ${each.argv.join(" ").slice(0, 80)} (${each.exited ? `exit ${each.exited.exitCode}` : "running"})`,
        read: (using) => using.process.read({ workspace, processId: each.id, ...nearEnd(each) }),
      })),
  ];
}

function Output({ source }: { source: Source }) {
  const load = useLoad<string>(
    async (api, show) => {
      const decoders = [new TextDecoder(), new TextDecoder()] as const;
      let text = "";
      for await (const { stdout, stderr } of source.read(api))
        show((text = logTail(text + decoders[stdout ? 0 : 1].decode((stdout ?? stderr)?.content, { stream: true }))));
      return text;
    },
    [source.key],
    ONCE,
  );
  return <Loaded load={load}>{(text) => <Log label={source.label} text={text} />}</Loaded>;
}

export function Logs({ workspace: { id, name } }: Of) {
  const [key, setKey] = useParameter("of"),
    load = useLoad((api) => sources(api, id), [id]);
  return (
    <Loaded load={load}>
      {(all) => {
        const source = all.find((each) => each.key === key) ?? all[0];
        if (!source) return <Empty title="Nothing has run here yet" command={`bothy exec ${name} -- echo hello`} />;
        return (
          <div class="stack">
            <Choice
              label="Output of"
              initial={source.key}
              onChange={setKey}
              options={Object.fromEntries(all.map((each) => [each.key, each.label]))}
            />
            <Output source={source} />
          </div>
        );
      }}
    </Loaded>
  );
}
