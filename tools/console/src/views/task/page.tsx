import { href } from "../../router.js";
import { Badge, Loaded, Page, Tabs } from "../../ui/parts.js";
import { Decisions } from "./decisions.js";
import { AppFrame } from "./frame.js";
import { partsOf, TaskPart, useReview } from "./parts.js";

export function TaskPage({ id, tab = "report" }: { id: string; tab?: string }) {
  const load = useReview(id),
    task = load.value?.task;
  return (
    <Page
      title={task?.outcome ?? "Task"}
      back={["Tasks", href(["tasks"])]}
      badge={task && <Badge state={task.state} />}
      actions={task && <Decisions task={task} />}
    >
      <Loaded load={load}>
        {(review) => (
          <>
            <Tabs tabs={{ ...partsOf(review), app: "App" }} chosen={tab} address={(key) => href(["tasks", id, key])} />
            {tab === "app" ? <AppFrame task={review.task} waitsForClick /> : <TaskPart name={tab} review={review} />}
          </>
        )}
      </Loaded>
    </Page>
  );
}
