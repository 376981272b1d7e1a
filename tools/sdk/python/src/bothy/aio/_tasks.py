import time
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

from .. import _methods as methods
from .._retry import Repeat
from .._wire import Method, Name, Seconds, duration, escape, escape_all, pack, seconds, timestamp, unpack, word
from ..types import (Comment, EgressPolicy, Feedback, ModelPrices, NewTask, Review, ReviewApp, Task, TaskBudget,
                     TaskDiff, TaskGroup, TaskNoteKind, TaskState, TaskToken, TraceItem)
from ..v1 import review_pb2, task_pb2 as pb, types_pb2
from ._runtime import Iter
from ._session import Session

TaskRef = str | Task | NewTask
"A task or its id. With a task's own token, or a review link's, it may be left out."

STEP_WAIT_S = 600
WAIT_S = 50
_BUSY = (TaskState.STARTING, TaskState.VERIFYING, TaskState.ROLLING_BACK)


def _id(task: TaskRef) -> str:
    return task if isinstance(task, str) else task.id if isinstance(task, Task) else task.task.id


class Tasks:
    """Runs of an agent, each with a scope, a budget, a trace and a way back."""

    def __init__(self, session: Session) -> None:
        self._session = session

    async def _call(self, method: Method[Any, Any], task: TaskRef, *, repeat: Repeat = Repeat.WHILE_KEY_HOLDS,
                    takes: float = 0, **fields: Any) -> Task:
        request = method.request(task=_id(task), **fields)
        return unpack((await self._session.call(method, request, repeat=repeat, takes=takes)).task, Task)

    async def create(self, workspace: str, outcome: str, *, stop_condition: str = "", owner: str = "",
                     scope: Name | Sequence[Name] = (), ignore: Name | Sequence[Name] = (),
                     egress: EgressPolicy | None = None, budget: TaskBudget | None = None,
                     model_prices: ModelPrices | None = None, verify: str = "", verify_timeout: Seconds | None = None,
                     labels: Mapping[str, str] | None = None) -> NewTask:
        """Returns once it runs. Give the agent `client.with_token(made.secret)`, or that secret."""
        request = pb.TaskServiceCreateRequest(
            workspace=workspace, outcome=outcome, stop_condition=stop_condition, owner=owner, scope=escape_all(scope),
            ignore=escape_all(ignore), egress=pack(egress, types_pb2.EgressPolicy), budget=pack(budget, pb.TaskBudget),
            model_prices=pack(model_prices, pb.ModelPrices), verify=verify, verify_timeout=duration(verify_timeout),
            labels=labels)
        answer = await self._session.call(methods.TASK_CREATE, request, repeat=Repeat.WHILE_KEY_HOLDS,
                                          takes=STEP_WAIT_S)
        return unpack(answer, NewTask)

    async def get(self, task: TaskRef = "") -> Task:
        return await self._call(methods.TASK_GET, task, repeat=Repeat.FREELY)

    async def wait(self, task: TaskRef = "") -> Task:
        """Until it is not starting, verifying or rolling back."""
        while True:
            found = await self._call(methods.TASK_WAIT, task, repeat=Repeat.FREELY, takes=WAIT_S,
                                     timeout=duration(WAIT_S))
            if found.state not in _BUSY:
                return found

    async def create_token(self, task: TaskRef) -> TaskToken:
        request = pb.TaskServiceCreateTokenRequest(task=_id(task))
        return unpack(await self._session.call(methods.TASK_CREATE_TOKEN, request), TaskToken)

    async def add_note(self, text: str, *, kind: str = "remark", task: TaskRef = "") -> Task:
        """`kind` is remark, skipped, follow_up or read_more."""
        return await self._call(methods.TASK_ADD_NOTE, task, text=text, kind=word(TaskNoteKind, kind))

    async def report_tokens(self, task: TaskRef = "", *, input: int = 0, output: int = 0, cached: int = 0,
                            model: str = "") -> Task:
        """Those since the last report that did not pass through the workspace's gateway."""
        return await self._call(methods.TASK_REPORT_TOKENS, task, model=model,
                                tokens=pb.ModelTokens(input=input, output=output, cached=cached))

    async def finish(self, task: TaskRef = "", *, summary: str = "", wait: bool = True) -> Task:
        """Ends the run. Unless `wait` is false, it returns with the report."""
        ended = await self._call(methods.TASK_FINISH, task, summary=summary, repeat=Repeat.FREELY)
        return await self.wait(ended) if wait else ended

    async def stop(self, task: TaskRef, *, wait: bool = True) -> Task:
        """As `finish`, but it first ends the workspace's processes."""
        ended = await self._call(methods.TASK_STOP, task, repeat=Repeat.FREELY)
        return await self.wait(ended) if wait else ended

    async def diff(self, task: TaskRef = "") -> TaskDiff:
        request = pb.TaskServiceGetDiffRequest(task=_id(task))
        return unpack(await self._session.call(methods.TASK_GET_DIFF, request), TaskDiff)

    def trace(self, task: TaskRef = "", *, page_size: int = 0) -> Iter[TraceItem]:
        request = pb.TaskServiceListTraceRequest(task=_id(task), page_size=page_size)
        return self._session.pages(methods.TASK_LIST_TRACE, request, "items", TraceItem)

    async def waive(self, task: TaskRef, reason: str) -> Task:
        """Only a person may."""
        return await self._call(methods.TASK_WAIVE, task, reason=reason)

    async def accept(self, task: TaskRef) -> Task:
        """Raises TaskBlocked while it has `blockers`."""
        return await self._call(methods.TASK_ACCEPT, task, repeat=Repeat.FREELY)

    async def revise(self, task: TaskRef = "", *, message: str = "", budget: TaskBudget | None = None) -> Task:
        return await self._call(methods.TASK_REVISE, task, message=message, budget=pack(budget, pb.TaskBudget))

    async def rollback(self, task: TaskRef) -> Task:
        return await self._call(methods.TASK_ROLLBACK, task, repeat=Repeat.FREELY, takes=STEP_WAIT_S)

    async def compare(self, group_by: str = "project", *, project: str = "", start_time: datetime | None = None,
                      end_time: datetime | None = None) -> Sequence[TaskGroup]:
        """By project, workspace, owner, creator, task or "label:KEY"."""
        answer = await self._session.call(methods.TASK_COMPARE, pb.TaskServiceCompareRequest(
            group_by=group_by, project=project, start_time=timestamp(start_time), end_time=timestamp(end_time)))
        return [unpack(group, TaskGroup) for group in answer.groups]

    async def delete(self, task: TaskRef) -> None:
        await self._session.call(methods.TASK_DELETE, pb.TaskServiceDeleteRequest(task=_id(task)))

    def list(self, *, project: str = "", workspace: str = "", state: str | None = None,
             page_size: int = 0) -> Iter[Task]:
        """Newest first."""
        request = pb.TaskServiceListRequest(project=project, workspace=workspace, state=word(TaskState, state),
                                            page_size=page_size)
        return self._session.pages(methods.TASK_LIST, request, "tasks", Task)


class Reviews:
    """Links that show one task to someone with no other access."""

    def __init__(self, session: Session) -> None:
        self._session = session

    async def create(self, task: TaskRef = "", *, reviewer: str = "", port: int = 0, route: str = "", path: str = "",
                     lifetime: Seconds | None = None) -> Review:
        request = review_pb2.ReviewServiceCreateRequest(task=_id(task), reviewer=reviewer, port=port, route=route,
                                                        path=path, lifetime=duration(lifetime))
        return unpack((await self._session.call(methods.REVIEW_CREATE, request)).review, Review)

    def list(self, task: TaskRef = "", *, page_size: int = 0) -> Iter[Review]:
        request = review_pb2.ReviewServiceListRequest(task=_id(task), page_size=page_size)
        return self._session.pages(methods.REVIEW_LIST, request, "reviews", Review)

    async def revoke(self, review: str | Review) -> None:
        request = review_pb2.ReviewServiceRevokeRequest(review=review if isinstance(review, str) else review.id)
        await self._session.call(methods.REVIEW_REVOKE, request)

    async def open_app(self, task: TaskRef = "") -> ReviewApp:
        request = review_pb2.ReviewServiceOpenAppRequest(task=_id(task))
        return unpack(await self._session.call(methods.REVIEW_OPEN_APP, request), ReviewApp)


def _number(comment: int | Comment) -> int:
    return comment if isinstance(comment, int) else comment.number


class Comments:
    """The threads of a task's review."""

    def __init__(self, session: Session) -> None:
        self._session = session

    async def _create(self, task: TaskRef, **fields: Any) -> Comment:
        request = review_pb2.CommentServiceCreateRequest(task=_id(task), **fields)
        answer = await self._session.call(methods.COMMENT_CREATE, request, repeat=Repeat.WHILE_KEY_HOLDS)
        return unpack(answer.comment, Comment)

    async def create(self, text: str, *, task: TaskRef = "", page: str = "", path: Name = "", line: int = 0,
                     before: bool = False, author: str = "") -> Comment:
        """Begins a thread: about a page of the app, a file or a line of it, or the task as a whole."""
        anchor = review_pb2.CommentAnchor(page=page, path=escape(path), line=line, before=before)
        return await self._create(task, text=text, anchor=anchor, author=author)

    async def reply(self, comment: int | Comment, text: str, *, resolve: bool = False, task: TaskRef = "",
                    author: str = "") -> Comment:
        return await self._create(task, text=text, reply_to=_number(comment), resolve=resolve, author=author)

    async def resolve(self, comment: int | Comment, *, reopen: bool = False, task: TaskRef = "") -> Comment:
        request = review_pb2.CommentServiceResolveRequest(task=_id(task), comment=_number(comment), reopen=reopen)
        return unpack((await self._session.call(methods.COMMENT_RESOLVE, request)).comment, Comment)

    def list(self, task: TaskRef = "", *, page_size: int = 0) -> Iter[Comment]:
        request = review_pb2.CommentServiceListRequest(task=_id(task), page_size=page_size)
        return self._session.pages(methods.COMMENT_LIST, request, "comments", Comment)

    async def wait(self, task: TaskRef = "", *, timeout: Seconds | None = None) -> Feedback:
        """Until a thread waits for an answer, or the task closes. At `timeout` it returns with no comments."""
        deadline = time.monotonic() + (float("inf") if timeout is None else seconds(timeout))
        while True:
            left = max(deadline - time.monotonic(), 0.001)
            request = review_pb2.CommentServiceWaitRequest(task=_id(task), timeout=duration(min(left, WAIT_S)))
            feedback = unpack(await self._session.call(methods.COMMENT_WAIT, request, takes=WAIT_S), Feedback)
            if feedback.comments or feedback.task.close_time or left <= WAIT_S:
                return feedback
