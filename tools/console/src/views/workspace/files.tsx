import type { Api, FileInfo } from "sdk/generated/types.js";
import { collect } from "../../api/client.js";
import { download } from "../../api/download.js";
import { ONCE, useLoad } from "../../api/load.js";
import { bytes } from "../../format.js";
import { amended, useParameter } from "../../router.js";
import { Action } from "../../ui/form.js";
import { Empty, Loaded, When } from "../../ui/parts.js";
import { Table } from "../../ui/table.js";
import type { Of } from "./page.js";

const SHOWN_BYTES_MAX = 256 << 10;

interface Opened {
  info: FileInfo;
  entries?: FileInfo[];
  /** Absent if it is not text. */
  text?: string;
}

async function openPath(api: Api, workspace: string, path: string): Promise<Opened> {
  const { info } = await api.file.stat({ workspace, path, followLink: true });
  if (info.type === "directory") {
    const entries = await collect(api.file.list({ workspace, path }));
    return {
      info,
      entries: entries.sort((one, other) => Number(other.type === "directory") - Number(one.type === "directory")),
    };
  }
  const parts = await collect(api.file.read({ workspace, path, lengthBytes: SHOWN_BYTES_MAX })),
    decoder = new TextDecoder();
  const text = parts.map(({ content }) => decoder.decode(content, { stream: true })).join("");
  return { info, text: text.includes("\0") ? undefined : text };
}

function Content({ opened: { info, entries, text } }: { opened: Opened }) {
  if (entries)
    return (
      <Table
        label="Files"
        rows={entries}
        empty={<Empty title="This directory is empty" />}
        columns={[
          {
            name: "Name",
            is: "wide",
            cell: (row) => (
              <>
                <a href={amended({ path: row.path })}>
                  {row.name}
                  {row.type === "directory" && "/"}
                </a>
                {row.linkTarget && ` → ${row.linkTarget}`}
              </>
            ),
          },
          { name: "Size", is: "number", cell: (row) => row.type === "regular" && bytes(row.sizeBytes) },
          { name: "Owner", is: "minor", cell: (row) => row.owner || row.uid },
          { name: "Changed", is: "minor", cell: (row) => <When time={row.modifyTime} /> },
        ]}
      />
    );
  if (!text) return <Empty title={text === "" ? "This file is empty" : `${bytes(info.sizeBytes)} that are not text`} />;
  return (
    <>
      {info.sizeBytes > SHOWN_BYTES_MAX && (
        <p class="muted">
          The first {bytes(SHOWN_BYTES_MAX)} of {bytes(info.sizeBytes)}.
        </p>
      )}
      <pre class="log" role="group" aria-label={info.name} tabIndex={0}>
        {text}
      </pre>
    </>
  );
}

function Browser({ workspace }: { workspace: string }) {
  const path = useParameter("path")[0] || "/workspace",
    names = path.split("/").filter(Boolean);
  const load = useLoad((api) => openPath(api, workspace, path), [workspace, path], ONCE),
    name = names.at(-1) ?? "root";
  const save = (api: Api) =>
    load.value?.entries
      ? download(`${name}.tar.gz`, api.file.downloadTar({ workspace, path, gzip: true }), (part) => part.content)
      : download(name, api.file.read({ workspace, path }), (part) => part.content);
  return (
    <div class="stack">
      <div class="row spread">
        <nav class="crumbs" aria-label="Path">
          <a href={amended({ path: "/" })} aria-label="The root">
            /
          </a>
          {names.map((each, at) => (
            <a key={at} href={amended({ path: `/${names.slice(0, at + 1).join("/")}` })}>
              {each}
            </a>
          ))}
        </nav>
        <div class="row">
          <button onClick={load.retry}>Refresh</button>
          {load.value && <Action label="Download" run={save} />}
        </div>
      </div>
      <Loaded load={load}>{(opened) => <Content opened={opened} />}</Loaded>
    </div>
  );
}

/** To read a file wakes a workspace, which costs money; so that takes a click. */
export function Files({ workspace: { id, name, state } }: Of) {
  if (state === "running") return <Browser workspace={id} />;
  return (
    <Empty title={`${name} is ${state}`}>
      <Action label="Start it, to see its files" look="primary" run={(api) => api.workspace.start({ workspace: id })} />
    </Empty>
  );
}
