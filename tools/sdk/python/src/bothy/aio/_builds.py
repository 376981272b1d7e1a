import json
import os
from collections.abc import Callable
from contextlib import aclosing
from typing import Any, Union

from .. import _methods as methods, errors
from .._pack import Packed
from .._retry import Repeat
from .._wire import Method, Name, Q, R, Seconds, duration, escape, pack, unpack
from ..types import Artifact, Blob, Build, BuildNews, BuildState, EgressPolicy, NewTrigger, Source, Trigger
from ..v1 import blob_pb2, build_pb2 as pb, trigger_pb2, types_pb2
from ._runtime import Iter, sleep
from ._session import Session
from ._source import Data, send_content

From = Union[Source, Name]
"A local directory, which is uploaded; the URL of a git repository; or a bothy.Source."
OnLog = Callable[[str, bytes], object]
"Takes a step's name, and the next part of its log."


class Blobs:
    """Sources, artifacts and layers, known by their digest."""

    def __init__(self, session: Session) -> None:
        self._session = session

    async def create(self, data: Data) -> Blob:
        first = blob_pb2.BlobServiceCreateRequest()
        return unpack(await send_content(self._session, methods.BLOB_CREATE, first, data, idempotent=True), Blob)

    async def pack(self, directory: Name, *, dockerfile: str | None = None) -> Blob:
        """Without .git, or what .bothyignore lists; and for a Dockerfile at that path, nor what .dockerignore does."""
        return await self._session.repeating(lambda: self.create(Packed(directory, dockerfile)))

    def read(self, blob: str | Blob | Artifact) -> Iter[bytes]:
        """A directory comes as a tar file."""
        request = blob_pb2.BlobServiceReadRequest(digest=blob if isinstance(blob, str) else blob.digest)
        return self._session.contents(methods.BLOB_READ, request, "content")


def local_directory(source: From) -> Name | None:
    return None if isinstance(source, Source) or (isinstance(source, str) and "://" in source) else source


async def source_message(session: Session, source: From, dockerfile: str | None = None) -> pb.Source | None:
    if isinstance(source, Source):
        return pack(source, pb.Source)
    if local_directory(source) is None:
        return pb.Source(git_url=os.fsdecode(source))
    return pb.Source(blob_digest=(await Blobs(session).pack(source, dockerfile=dockerfile)).digest)


def build_id(build: str | Build) -> str:
    return build if isinstance(build, str) else build.id


def check_build(build: Build) -> Build:
    if build.state is BuildState.SUCCEEDED and not build.state_reason:
        return build
    error = errors._BY_REASON.get(build.state_reason, errors.Error)(f"build {build.id}: {build.state_message}")
    error.reason = build.state_reason
    raise error


async def begin(session: Session, method: Method[Q, R], request: Q, key: str | None = None) -> Build:
    answer = await session.call(method, request, key=key, repeat=Repeat.WHILE_KEY_HOLDS)
    return unpack(getattr(answer, "build"), Build)


class Builds:
    """The calls that begin a build return at once; `wait` returns its end. `build` is a Build or its id."""

    def __init__(self, session: Session) -> None:
        self._session = session

    async def create(self, source: From, *, project: str = "", file: str = "", pipeline: str = "",
                     environment: str = "",
                     no_cache: bool = False, timeout: Seconds | None = None, retention: Seconds | None = None,
                     egress: EgressPolicy | None = None, idempotency_key: str | None = None) -> Build:
        """Runs the source's bothy.yaml, or the text of `pipeline`. With `environment`, a success is promoted there."""
        request = pb.BuildServiceCreateRequest(
            project=project, file=escape(file), pipeline=pipeline, environment=environment, no_cache=no_cache,
            timeout=duration(timeout), retention=duration(retention), egress=pack(egress, types_pb2.EgressPolicy),
            source=await source_message(self._session, source, _dockerfile(source, file, pipeline, environment)))
        return await begin(self._session, methods.BUILD_CREATE, request, idempotency_key)

    async def get(self, build: str | Build) -> Build:
        answer = await self._session.call(methods.BUILD_GET, pb.BuildServiceGetRequest(build=build_id(build)))
        return unpack(answer.build, Build)

    def list(self, *, project: str = "", page_size: int = 0) -> Iter[Build]:
        """Newest first."""
        request = pb.BuildServiceListRequest(project=project, page_size=page_size)
        return self._session.pages(methods.BUILD_LIST, request, "builds", Build)

    async def watch(self, build: str | Build, *, logs: bool = True, until_now: bool = False) -> Iter[BuildNews]:
        """The build as it is and after each change, and its logs as they are written. It goes on after a break."""
        request = pb.BuildServiceWatchRequest(build=build_id(build), no_logs=not logs, until_now=until_now)
        had: dict[int, int] = {}
        retries = self._session.retries()
        while True:
            in_this_call: set[int] = set()
            try:
                with self._session.holding(self._session.open(methods.BUILD_WATCH, request, only=True),
                                           request) as call:
                    while (news := await self._session.receive(call)) is not None:
                        if news.HasField("build") or _cut_repeated(news, had, in_this_call):
                            retries.progressed()
                            yield unpack(news, BuildNews)
                    return
            except errors.Error as error:
                await sleep(self._session.delay(retries, error))

    async def wait(self, build: str | Build, *, check: bool = True, on_log: OnLog | None = None) -> Build:
        """Unless `check` is off, one that fails, or is not promoted, raises the error for its `state_reason`."""
        last = Build()
        async with aclosing(self.watch(build, logs=on_log is not None)) as stream:
            async for news in stream:
                if news.build:
                    last = news.build
                elif on_log:
                    on_log("".join(step.name for step in last.steps[news.step_index:][:1]), news.log)
        return check_build(last) if check else last

    async def cancel(self, build: str | Build) -> Build:
        answer = await self._session.call(methods.BUILD_CANCEL, pb.BuildServiceCancelRequest(build=build_id(build)))
        return unpack(answer.build, Build)

    async def retry(self, build: str | Build, *, no_cache: bool = False) -> Build:
        """A new build of the same files."""
        request = pb.BuildServiceRetryRequest(build=build_id(build), no_cache=no_cache)
        return await begin(self._session, methods.BUILD_RETRY, request)

    async def verify(self, build: str | Build) -> Build:
        """A new build with no cache, which fails if an artifact comes out otherwise. See its `differences`."""
        return await begin(self._session, methods.BUILD_VERIFY, pb.BuildServiceVerifyRequest(build=build_id(build)))

    async def provenance(self, build: str | Build) -> dict[str, Any]:
        """An in-toto Statement."""
        request = pb.BuildServiceGetProvenanceRequest(build=build_id(build))
        return dict(json.loads((await self._session.call(methods.BUILD_GET_PROVENANCE, request)).statement))

    async def delete(self, build: str | Build) -> None:
        await self._session.call(methods.BUILD_DELETE, pb.BuildServiceDeleteRequest(build=build_id(build)))


def _dockerfile(source: From, file: str, pipeline: str, environment: str) -> str | None:
    """Whose .dockerignore counts in the upload. The cluster makes the same choice."""
    directory = local_directory(source)
    if directory is None or pipeline or file:
        return file if "Dockerfile" in file or "Containerfile" in file else None
    return "Dockerfile" if environment and not os.path.exists(os.path.join(os.fsdecode(directory),
                                                                           "bothy.yaml")) else None


def _cut_repeated(part: pb.BuildServiceWatchResponse, had: dict[int, int], in_this_call: set[int]) -> bool:
    """Each call sends the logs from their start. Returns whether anything is left."""
    step = part.step_index
    known = 0 if part.offset_bytes == 0 and step in in_this_call else had.get(step, 0)
    in_this_call.add(step)
    had[step] = max(known, part.offset_bytes + len(part.log))
    part.log = part.log[max(known - part.offset_bytes, 0):]
    part.offset_bytes = max(known, part.offset_bytes)
    return bool(part.log)


class Triggers:
    """URLs for a git host's webhook. Each signed push to the branch begins a build."""

    def __init__(self, session: Session) -> None:
        self._session = session

    async def create(self, name: str, source: Source | str, *, project: str = "", file: str = "",
                     environment: str = "") -> NewTrigger:
        """`source` is a repository, whose `git_ref` is the branch. The secret cannot be read again."""
        request = trigger_pb2.TriggerServiceCreateRequest(
            project=project, name=name, file=file, environment=environment,
            source=pack(Source(git_url=source) if isinstance(source, str) else source, pb.Source))
        return unpack(await self._session.call(methods.TRIGGER_CREATE, request, repeat=Repeat.WHILE_KEY_HOLDS),
                      NewTrigger)

    def list(self, *, project: str = "", page_size: int = 0) -> Iter[Trigger]:
        request = trigger_pb2.TriggerServiceListRequest(project=project, page_size=page_size)
        return self._session.pages(methods.TRIGGER_LIST, request, "triggers", Trigger)

    async def delete(self, trigger: str, *, project: str = "") -> None:
        request = trigger_pb2.TriggerServiceDeleteRequest(project=project, trigger=trigger)
        await self._session.call(methods.TRIGGER_DELETE, request)
