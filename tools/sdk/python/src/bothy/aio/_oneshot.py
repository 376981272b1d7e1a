"""One command in a sandbox of its own, with files in and out."""

import itertools
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Union

from .. import _methods as methods, _tree, errors
from .._output import KEPT_BYTES_DEFAULT, Result, result_of_run
from .._retry import Repeat
from .._wire import Name, escape, escape_all, unescape
from ..v1 import sandbox_pb2 as pb, types_pb2
from ._command import SIGTERM, UNARY_BYTES_MAX, Command, Stdin, whole
from ._runtime import Call, blocking
from ._session import Session, new_key
from ._source import IN_MEMORY, Data, as_bytes

Inputs = Mapping[str, Union[bytes, str, "os.PathLike[str]"]]
"For each path in the sandbox, its content, or the pathlib.Path of a local file or tree."
Outputs = Union[Sequence[Name], Mapping[str, Name]]
"Paths in the sandbox to return in the result; or for each, the local path to put it at."

SIGKILL = 9


def _read_inputs(inputs: Inputs) -> Iterator[types_pb2.File]:
    """A missing one fails here, before there is a sandbox."""
    return itertools.chain(*(_tree.read_content(as_bytes(given), escape(path)) if isinstance(given, IN_MEMORY)
                             else _tree.read_tree(given, escape(path)) for path, given in inputs.items()))


class Returned:
    """Takes the declared outputs, into memory or onto the disk."""

    def __init__(self, outputs: Outputs) -> None:
        self.declared = escape_all(outputs)
        self._places = dict(zip(self.declared, outputs.values())) if isinstance(outputs, Mapping) else {}
        for one, other in itertools.permutations(self._places, 2):
            if _tree.beneath(one, other) is not None:
                raise ValueError(f"the output {other!r} lies within {one!r}; ask for the outer one alone")
        self._writers: dict[str, _tree.Writer] = {}
        self._contents: dict[str, bytearray] = {}
        self._kept_bytes = 0
        self._head: types_pb2.File | None = None
        self.missing: list[str] = []

    def add(self, part: types_pb2.File) -> None:
        head = part if self._head is None else self._head
        self._head = head if part.more else None
        if self._places:
            root = next((root for root in self._places if _tree.beneath(root, head.path) is not None), None)
            if root is None:
                raise errors.Malformed(f"the cluster sent {head.path!r}, which is no declared output")
            if root not in self._writers:
                self.finish()  # One tree is open at a time.
                self._writers = {root: _tree.Writer(root, self._places[root])}
            return self._writers[root].add([part])
        if head.type == types_pb2.FILE_TYPE_HARD_LINK:
            content = bytes(self._contents.get(unescape(head.link_target), b""))
        elif head.type in (types_pb2.FILE_TYPE_UNSPECIFIED, types_pb2.FILE_TYPE_REGULAR):
            content = part.content
        else:
            return
        self._kept_bytes += len(content) + len(part.path)
        if self._kept_bytes > KEPT_BYTES_DEFAULT:
            raise errors.TooBig(f"the outputs are over {KEPT_BYTES_DEFAULT} bytes; give each a local path to go to")
        if head is part:
            self._contents[unescape(head.path)] = bytearray()
        self._contents[unescape(head.path)] += content

    def finish(self) -> None:
        for writer in self._writers.values():
            writer.finish()

    def close(self) -> None:
        for writer in self._writers.values():
            writer.close()

    def fields(self) -> dict[str, Any]:
        return {"outputs": {path: bytes(content) for path, content in self._contents.items()},
                "missing_outputs": [unescape(path) for path in self.missing]}


class OneShot(Command):
    """The sandbox goes with its call, so there is nothing to take up after a break."""

    _repeat = Repeat.WHILE_KEY_HOLDS

    def __init__(self, session: Session, request: pb.SandboxServiceExecRequest, stdin: Stdin, inputs: Inputs,
                 outputs: Outputs, key: str | None) -> None:
        super().__init__(session, stdin)
        self._request, self._inputs, self._key = request, inputs, key or new_key()
        self._returned = Returned(outputs)
        self._finished = False
        request.outputs.extend(self._returned.declared)
        request.more_inputs = bool(inputs)

    async def resize(self, columns: int, rows: int) -> None:
        self._control(terminal=types_pb2.Terminal(columns=columns, rows=rows))

    async def signal(self, signal: int = SIGTERM) -> None:
        self._control(signal=signal)

    async def cancel(self) -> None:
        self._control(signal=SIGKILL)

    def _control(self, **fields: Any) -> None:
        with self._monitor:
            self._controls.append(pb.SandboxServiceExecRequest(**fields))

    async def _connect(self) -> tuple[Call[Any, Any], Callable[..., Any]]:
        batches = _tree.batches(await blocking(_read_inputs, self._inputs))
        call = self._dial(methods.SANDBOX_EXEC, self._request, key=self._key)
        more = await call.send(self._request) and self._request.more_inputs
        while more:
            batch: list[types_pb2.File] = await blocking(next, batches, [])
            more = await call.send(pb.SandboxServiceExecRequest(inputs=batch, more_inputs=bool(batch))) and bool(batch)
        response = await self._expect(call, "started")
        self.sandbox_id, self.pid = response.sandbox_id, response.started.pid
        return call, pb.SandboxServiceExecRequest

    def _may_resume(self) -> bool:
        return not self._started

    async def _take(self, response: pb.SandboxServiceExecResponse | None) -> None:
        if response is None:
            await blocking(self._returned.finish)
            self._finished = True
        elif response.HasField("output"):
            await blocking(self._returned.add, response.output)
        elif response.HasField("missing_output"):
            self._returned.missing.append(response.missing_output)

    def _is_whole(self) -> bool:
        return self._finished

    def _extras(self) -> dict[str, Any]:
        return self._returned.fields()

    async def _follow(self) -> None:
        try:
            await super()._follow()
        finally:
            self._returned.close()


def _all_inputs(inputs: Inputs) -> Iterator[types_pb2.File]:
    size = 0
    for file in _read_inputs(inputs):
        if (size := size + file.ByteSize()) > UNARY_BYTES_MAX:
            raise errors.TooBig(f"the inputs are over {UNARY_BYTES_MAX} bytes, which only works without unary=True")
        yield file


async def run_unary(session: Session, request: pb.SandboxServiceRunRequest, stdin: Data | None, inputs: Inputs,
                    outputs: Outputs, key: str | None) -> Result:
    returned = Returned(outputs)
    request.stdin = await whole(stdin)
    request.outputs.extend(returned.declared)
    await blocking(request.inputs.extend, _all_inputs(inputs))
    answer = await session.call(methods.SANDBOX_RUN, request, key=key, repeat=Repeat.WHILE_KEY_HOLDS, takes=None)
    try:
        for file in answer.outputs:
            await blocking(returned.add, file)
        await blocking(returned.finish)
    finally:
        returned.close()
    returned.missing += answer.missing_outputs
    return result_of_run(answer, sandbox_id=answer.sandbox_id, **returned.fields())
