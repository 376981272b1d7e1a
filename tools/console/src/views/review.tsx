// What a review link opens. Its token stays in the address's fragment: it is never stored, and signs nobody in.
import { useMemo, useState } from "preact/hooks";
import { CallerContext } from "../api/load.js";
import { Badge, Empty, Loaded, Page } from "../ui/parts.js";
import { ThemeChoice } from "../ui/theme.js";
import { AppFrame } from "./task/frame.js";
import { partsOf, TaskPart, useReview } from "./task/parts.js";

function Desk() {
  const load = useReview(""),
    task = load.value?.task,
    [tab, setTab] = useState("report"),
    [page, setPage] = useState<string>();
  return (
    <main class={`desk on-${tab}`}>
      <Page title={task?.outcome ?? "Review"} badge={task && <Badge state={task.state} />} actions={<ThemeChoice />} />
      <Loaded load={load}>
        {(review) => (
          <div class="panes">
            <nav class="tabs" aria-label="Parts of the review">
              {Object.entries({ app: "App", ...partsOf(review) }).map(([key, label]) => (
                <button
                  key={key}
                  class={`for-${key}`}
                  aria-current={key === tab ? "page" : undefined}
                  onClick={() => {
                    setTab(key);
                  }}
                >
                  {label}
                </button>
              ))}
            </nav>
            <div class="app">
              <AppFrame task={review.task} onPage={setPage} />
            </div>
            <div class="part" role="group" aria-label="The chosen part" tabIndex={0}>
              <TaskPart name={tab} review={review} page={page} />
            </div>
          </div>
        )}
      </Loaded>
    </main>
  );
}

export function ReviewLink({ secret }: { secret: string }) {
  const [hasEnded, setEnded] = useState(!/^[!-~]+$/.test(secret));
  const caller = useMemo(
    () => ({
      secret,
      onRefused: () => {
        setEnded(true);
      },
    }),
    [secret],
  );
  if (!hasEnded)
    return (
      <CallerContext.Provider value={caller}>
        <Desk />
      </CallerContext.Provider>
    );
  return (
    <main class="door">
      <div class="card">
        <Page title="This link opens nothing" />
        <Empty title="It has expired, was revoked, or was not copied whole">Ask whoever sent it for another.</Empty>
      </div>
    </main>
  );
}
