// What is added to the services of tasks and comments: waiting for as long as it takes.
import type * as types from "./generated/types.js";
import type { CallOptions, Input } from "./values.js";

const WAIT_MS = 50_000;
const BUSY: types.TaskState[] = ["starting", "verifying", "rolling_back"];

type Waiting = Pick<CallOptions, "signal">;

/** With a task's own token, `task` may be left out. */
export interface Tasks extends Omit<types.TaskService, "wait" | "finish" | "stop"> {
  /** Until it is not starting, verifying or rolling back. */
  wait(task?: string, options?: Waiting): Promise<types.Task>;
  /** Ends the run, and returns with the report. */
  finish(request?: Input<types.TaskServiceFinishRequest>, options?: CallOptions): Promise<types.Task>;
  /** The same, but it first ends the workspace's processes. */
  stop(request: Input<types.TaskServiceStopRequest>, options?: CallOptions): Promise<types.Task>;
}

export interface Comments extends Omit<types.CommentService, "wait"> {
  /** Until a thread waits for an answer, or the task closes. With `timeoutMs`, it then returns with no comments. */
  wait(request?: Input<types.CommentServiceWaitRequest>, options?: Waiting): Promise<types.CommentServiceWaitResponse>;
}

/** @internal */
export function makeTasks(api: types.TaskService): Tasks {
  async function wait(id?: string, { signal }: Waiting = {}): Promise<types.Task> {
    for (;;) {
      const { task } = await api.wait({ task: id, timeoutMs: WAIT_MS }, { signal });
      if (!BUSY.includes(task.state)) return task;
    }
  }
  return {
    ...api,
    wait,
    finish: async (request, options) => wait((await api.finish(request, options)).task.id, options),
    stop: async (request, options) => wait((await api.stop(request, options)).task.id, options),
  };
}

/** @internal */
export function makeComments(api: types.CommentService): Comments {
  return {
    ...api,
    async wait({ task, timeoutMs = Infinity } = {}, options) {
      for (const deadline = performance.now() + timeoutMs; ;) {
        const leftMs = Math.max(deadline - performance.now(), 1);
        const feedback = await api.wait({ task, timeoutMs: Math.min(leftMs, WAIT_MS) }, options);
        if (feedback.comments.length || feedback.task.closeTime || leftMs <= WAIT_MS) return feedback;
      }
    },
  };
}
