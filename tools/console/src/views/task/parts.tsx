// What a task's page and a review link both show.
import type { Task, TaskComment } from "sdk/generated/types.js";
import { collect } from "../../api/client.js";
import { useLoad } from "../../api/load.js";
import type { Load } from "../../api/load.js";
import { count, SECOND } from "../../format.js";
import { Comments } from "./comments.js";
import { Diff } from "./diff.js";
import { Report } from "./report.js";
import { Timeline } from "./timeline.js";

export interface Review {
  task: Task;
  comments: TaskComment[];
}

/** `id` is empty for a review link's own task. */
export function useReview(id: string): Load<Review> {
  return useLoad(
    async (api) => {
      const [{ task }, comments] = await Promise.all([
        api.task.get({ task: id }),
        collect(api.comment.list({ task: id })),
      ]);
      return { task, comments };
    },
    [id],
    2 * SECOND,
  );
}

export function partsOf({ task: { report, openComments } }: Review): Record<string, string> {
  const changed = report ? report.addedCount + report.modifiedCount + report.deletedCount : 0;
  const counted = (label: string, number: number) => (number ? `${label} (${count(number)})` : label);
  return {
    report: "Report",
    changes: counted("Changes", changed),
    comments: counted("Comments", openComments),
    timeline: "Timeline",
  };
}

/** `page` is the one that is open in the app beside it. */
export function TaskPart({ name, review, page }: { name: string; review: Review; page?: string }) {
  if (name === "changes") return <Diff review={review} />;
  if (name === "comments") return <Comments review={review} page={page} />;
  return name === "timeline" ? <Timeline review={review} /> : <Report task={review.task} />;
}
