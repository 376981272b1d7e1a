// The task's app, in a frame of another origin. It is given a share link, which opens that app and nothing else.
import { useEffect, useState } from "preact/hooks";
import { hasReason } from "sdk/errors.js";
import type { ReviewServiceOpenAppResponse, Task } from "sdk/generated/types.js";
import { collect } from "../../api/client.js";
import { ONCE, useLoad } from "../../api/load.js";
import { SECOND } from "../../format.js";
import { Filter } from "../../ui/form.js";
import { Empty, Loaded, Outside } from "../../ui/parts.js";

/** It cannot navigate the console, and a window that it opens has these limits too. */
const SANDBOX = "allow-scripts allow-same-origin allow-forms allow-popups allow-downloads";

interface FrameProps {
  task: Task;
  /** To open it makes a share link and wakes the workspace, which a link to the console must not do. */
  waitsForClick?: boolean;
  onPage?: (path: string) => void;
}

function linkTo({ url, secret }: ReviewServiceOpenAppResponse, path: string): string {
  const link = new URL(`${new URL(url).origin}/${path.replace(/^\//, "")}`);
  link.searchParams.set("bothy_share", secret);
  return link.href;
}

function Frame({ app, task, onPage }: FrameProps & { app: ReviewServiceOpenAppResponse }) {
  const [page, setPage] = useState(app.path),
    [opened, setOpened] = useState({ path: app.path });
  // Another origin's address cannot be read, but the access log has it.
  const visit = useLoad(
    async (api) => {
      const startTime = new Date(Date.now() - 60 * SECOND),
        mine = { workspace: task.workspaceId, tokenId: app.shareId };
      return (
        await collect(api.visit.list({ ...mine, startTime, onlyPages: true, newestFirst: true, pageSize: 1 }), 1)
      )[0];
    },
    [app.shareId],
    SECOND,
  ).value;
  useEffect(() => {
    if (visit?.path) setPage(visit.path);
  }, [visit?.path, visit?.time.getTime()]);
  useEffect(() => {
    onPage?.(page);
  }, [page]);
  const [turn, setTurn] = useState(0),
    [seenReportMs, setSeenReportMs] = useState(task.report?.time.getTime());
  const open = (path: string) => {
    setPage(path.startsWith("/") ? path : `/${path}`);
    setOpened({ path });
    setTurn(turn + 1);
  };
  const reportMs = task.report?.time.getTime();
  useEffect(() => {
    if (reportMs === undefined || reportMs === seenReportMs) return;
    setSeenReportMs(reportMs);
    open(page);
  }, [reportMs]);
  return (
    <div class="frame">
      <div class="row">
        <Filter
          label="Page"
          value={page}
          onChange={(path) => {
            if (path) open(path);
          }}
        />
        <button
          onClick={() => {
            open(page);
          }}
        >
          Reload
        </button>
        <Outside url={linkTo(app, page)}>New tab</Outside>
      </div>
      <iframe key={turn} title="The task's app" sandbox={SANDBOX} src={linkTo(app, opened.path)} />
    </div>
  );
}

function Opened(props: FrameProps) {
  const load = useLoad((api) => api.review.openApp({ task: props.task.id }), [props.task.id], ONCE);
  if (hasReason(load.error, "ROUTE_NOT_FOUND", "WORKSPACE_NOT_FOUND"))
    return (
      <Empty title="There is no app to show">
        {load.error.message} <button onClick={load.retry}>Look again</button>
      </Empty>
    );
  return <Loaded load={load}>{(app) => <Frame app={app} {...props} />}</Loaded>;
}

export function AppFrame(props: FrameProps) {
  const [isOpen, setOpen] = useState(!props.waitsForClick);
  if (isOpen) return <Opened {...props} />;
  return (
    <Empty title={`The app in ${props.task.workspace}`}>
      <button
        class="primary"
        onClick={() => {
          setOpen(true);
        }}
      >
        Open it here
      </button>
    </Empty>
  );
}
