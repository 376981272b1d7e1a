"""A workspace's files."""

import os
import posixpath
from collections.abc import Iterable
from contextlib import aclosing, closing, suppress
from typing import Any, Literal, overload

from .. import _methods as methods, _tree, errors
from .._retry import Repeat
from .._wire import PAGE_SIZE_MAX, Name, Seconds, escape, escape_all, unescape, unpack
from ..types import FileEvent, FileInfo, FileMatch, Transfer
from ..v1 import file_pb2 as pb, types_pb2
from ._file import File, Reader, Writer, read_file
from ._runtime import Background, Call, Iter, Monitor, Opened, blocking, opener
from ._session import Session, name_file
from ._source import Data, send_content
from ._stream import Closing, Inbox, Stream

UNREAD_EVENTS_MAX = 4096

TextMode = Literal["r", "w", "a", "x", "rt", "wt", "at", "xt"]
BinaryMode = Literal["rb", "wb", "ab", "xb"]


class Search(Stream[FileMatch]):
    truncated = False
    "Once iteration is over: there were more than `max_matches`."

    def __init__(self, responses: Iter[pb.FileServiceSearchResponse]) -> None:
        super().__init__(self._matches(responses))

    async def _matches(self, responses: Iter[pb.FileServiceSearchResponse]) -> Iter[FileMatch]:
        async with aclosing(responses):
            async for response in responses:
                self.truncated |= response.truncated
                for match in response.matches:
                    yield unpack(match, FileMatch)


class Watch(Closing):
    """Changes as they happen. After a break it watches again and gives an `overflowed` event: list the files anew."""

    def __init__(self, session: Session, request: pb.FileServiceWatchRequest) -> None:
        self._session, self._request = session, request
        self._monitor = Monitor()
        self._inbox: Inbox[FileEvent] = Inbox(self._monitor, UNREAD_EVENTS_MAX)
        self._call: Call[pb.FileServiceWatchRequest, pb.FileServiceWatchResponse] | None = None
        self._watching = False
        self._follower = Background(self._follow)

    async def read(self, timeout: Seconds | None = None) -> FileEvent | None:
        """The next event, or None once the watch is over. After DeadlineExceeded it can be called again."""
        return await self._inbox.get(timeout)

    def __aiter__(self) -> "Watch":
        return self

    async def __anext__(self) -> FileEvent:
        if event := await self.read():
            return event
        raise StopAsyncIteration

    async def close(self) -> None:
        self._inbox.end()
        if self._call:
            self._call.cancel()
        await self._follower.join()

    async def _open(self) -> "Watch":
        try:
            with self._monitor:
                await self._monitor.until(lambda: self._watching or self._inbox.ended)
            if self._inbox.failure and not self._watching:
                raise self._inbox.failure
        except BaseException:
            await self.close()
            raise
        return self

    async def _follow(self) -> None:
        retries = self._session.retries()
        try:
            while not self._inbox.ended:
                try:
                    with self._monitor:
                        call = self._call = self._session.open(methods.FILE_WATCH, self._request, only=True)
                    with self._session.holding(call, self._request):
                        if not self._inbox.ended and (response := await self._session.receive(call)) is not None:
                            retries.progressed()
                            await self._relay(call, response)
                    self._inbox.end()
                except errors.Error as error:
                    delay = self._session.delay(retries, error)
                    with self._monitor:
                        await self._monitor.until(lambda: self._inbox.ended, delay)
        except Exception as failure:
            self._inbox.end(failure)

    async def _relay(self, call: Call[Any, pb.FileServiceWatchResponse],
                     response: pb.FileServiceWatchResponse | None) -> None:
        if self._watching:
            await self._inbox.put(unpack(pb.FileEvent(type=pb.FILE_EVENT_TYPE_OVERFLOWED), FileEvent), 1)
        with self._monitor:
            self._watching = True
        while response is not None:
            for event in response.events:
                await self._inbox.put(unpack(event, FileEvent), 1)
            response = await call.receive()


class Files:
    """A relative path starts in /workspace. Each call has the permissions of `user`, who owns what it makes, and a
    change is on disk when it returns. Failures are Python's own too: FileNotFoundError, PermissionError and so on."""

    def __init__(self, session: Session, workspace: str) -> None:
        self._session, self._workspace = session, workspace

    def _at(self, path: Name, user: str) -> dict[str, Any]:
        return {"workspace": self._workspace, "path": escape(path), "user": user}

    @overload
    def open(self, path: Name, mode: TextMode = "r", *, encoding: str = "utf-8", errors: str = "strict",
             newline: Literal["", "\n"] | None = None, user: str = "") -> Opened[File[str]]: ...

    @overload
    def open(self, path: Name, mode: BinaryMode, *, user: str = "") -> Opened[File[bytes]]: ...

    def open(self, path: Name, mode: str = "r", *, encoding: str = "utf-8", errors: str = "strict",
             newline: Literal["", "\n"] | None = None, user: str = "") -> Opened[File[Any]]:
        """As Python's open, in constant memory. In modes "w" and "x" the file appears whole when it is closed, and
        not at all if its scope ends with an exception. Failures to write may therefore come as late as that."""
        if sorted(mode) not in [sorted(what + how) for what in "rwax" for how in ("", "t", "b")]:
            raise ValueError(f"invalid mode {mode!r}: a file is open for one of r, w, a and x, as text or binary")
        if newline not in (None, "", "\n"):
            raise ValueError(f"newline is None, '' or '\\n', not {newline!r}")
        return self._open(self._at(path, user), mode, None if "b" in mode else encoding, errors, newline)

    @opener
    async def _open(self, at: dict[str, Any], mode: str, encoding: str | None, errors: str,
                    newline: str | None) -> File[Any]:
        if "r" in mode:
            reader = Reader(self._session, pb.FileServiceReadRequest(**at), mode, encoding, errors, newline)
            await reader._fill()
            return reader
        first = pb.FileServiceWriteRequest(**at, append="a" in mode, exclusive="x" in mode)
        return Writer(self._session, first, mode, encoding, errors)

    async def read_bytes(self, path: Name, *, offset_bytes: int = 0, length_bytes: int | None = None,
                         user: str = "") -> bytes:
        request = pb.FileServiceReadRequest(**self._at(path, user), offset_bytes=offset_bytes,
                                            length_bytes=1 if length_bytes == 0 else length_bytes)
        responses = read_file(self._session, request, pb.FileInfo())
        return b"".join([response.content async for response in responses])[:length_bytes]

    async def read_text(self, path: Name, encoding: str = "utf-8", errors: str = "strict", *, user: str = "") -> str:
        """Line ends stay as they are, so that to read and write back changes nothing."""
        return (await self.read_bytes(path, user=user)).decode(encoding, errors)

    async def write_bytes(self, path: Name, data: Data, *, mode: int = 0, append: bool = False,
                          exclusive: bool = False, user: str = "") -> FileInfo:
        """From memory, an open file or an iterable. It appears whole or not at all, and missing parents are made."""
        first = pb.FileServiceWriteRequest(**self._at(path, user), mode=mode, append=append, exclusive=exclusive)
        answer = await send_content(self._session, methods.FILE_WRITE, first, data,
                                    idempotent=not append and not exclusive)
        return unpack(answer.info, FileInfo)

    async def write_text(self, path: Name, text: str, encoding: str = "utf-8", errors: str = "strict", *,
                         mode: int = 0, append: bool = False, exclusive: bool = False, user: str = "") -> FileInfo:
        return await self.write_bytes(path, text.encode(encoding, errors), mode=mode, append=append,
                                      exclusive=exclusive, user=user)

    async def stat(self, path: Name, *, follow_symlinks: bool = True, user: str = "") -> FileInfo:
        request = pb.FileServiceStatRequest(**self._at(path, user), follow_link=follow_symlinks)
        return unpack((await self._session.call(methods.FILE_STAT, request)).info, FileInfo)

    async def lstat(self, path: Name, *, user: str = "") -> FileInfo:
        return await self.stat(path, follow_symlinks=False, user=user)

    async def exists(self, path: Name, *, follow_symlinks: bool = True, user: str = "") -> bool:
        with suppress(FileNotFoundError, NotADirectoryError):
            return bool(await self.stat(path, follow_symlinks=follow_symlinks, user=user))
        return False

    def scandir(self, path: Name = ".", *, page_size: int = PAGE_SIZE_MAX, user: str = "") -> Iter[FileInfo]:
        """A directory's entries, in order of name. Links are not followed."""
        request = pb.FileServiceListRequest(**self._at(path, user), page_size=page_size)
        return self._session.pages(methods.FILE_LIST, request, "files", FileInfo)

    async def listdir(self, path: Name = ".", *, user: str = "") -> list[str]:
        return [entry.name async for entry in self.scandir(path, user=user)]

    async def walk(self, path: Name = ".", *, user: str = "") -> Iter[tuple[str, list[str], list[str]]]:
        """As pathlib's: each directory, with its directories' names, which may be pruned, and those of the rest."""
        pending = [unescape(escape(path))]
        while pending:
            directory = pending.pop()
            entries = [(entry.name, entry.is_dir()) async for entry in self.scandir(directory, user=user)]
            below = [name for name, is_dir in entries if is_dir]
            yield directory, below, [name for name, is_dir in entries if not is_dir]
            pending += [posixpath.join(directory, name) for name in reversed(below)]

    async def makedirs(self, path: Name, mode: int = 0, exist_ok: bool = False, *, user: str = "") -> FileInfo:
        request = pb.FileServiceMakeDirectoryRequest(**self._at(path, user), mode=mode)
        answer = await self._session.call(methods.FILE_MAKE_DIRECTORY, request)
        if not answer.created and not exist_ok:
            error = errors.FileExists(f"the directory {unescape(answer.info.path)} exists")
            name_file(error, request)
            raise error
        return unpack(answer.info, FileInfo)

    async def move(self, path: Name, destination: Name, *, exclusive: bool = False, user: str = "") -> FileInfo:
        """As os.replace: `destination` is the new name itself. With `exclusive`, nothing is replaced."""
        request = pb.FileServiceMoveRequest(**self._at(path, user), destination=escape(destination),
                                            exclusive=exclusive)
        answer = await self._session.call(methods.FILE_MOVE, request, repeat=Repeat.WHILE_KEY_HOLDS, takes=None)
        return unpack(answer.info, FileInfo)

    async def remove(self, path: Name, *, recursive: bool = False, missing_ok: bool = False, user: str = "") -> None:
        """A file, a link or an empty directory; with `recursive`, a tree."""
        request = pb.FileServiceRemoveRequest(**self._at(path, user), recursive=recursive, missing_ok=missing_ok)
        await self._session.call(methods.FILE_REMOVE, request, takes=None if recursive else 0)

    def search(self, pattern: str = "", path: Name = ".", *, literal: bool = False, ignore_case: bool = False,
               include: Name | Iterable[Name] = (), exclude: Name | Iterable[Name] = (), max_matches: int = 0,
               user: str = "") -> Search:
        """Lines that match a POSIX extended regular expression; or without one, names that pass the globs."""
        return Search(self._session.stream(methods.FILE_SEARCH, pb.FileServiceSearchRequest(
            **self._at(path, user), pattern=escape(pattern), literal=literal, ignore_case=ignore_case,
            include=escape_all(include), exclude=escape_all(exclude), max_matches=max_matches)))

    @opener
    async def watch(self, path: Name = ".", *, recursive: bool = False, exclude: Name | Iterable[Name] = (),
                    user: str = "") -> Watch:
        """The watch is in place when this returns."""
        request = pb.FileServiceWatchRequest(**self._at(path, user), recursive=recursive, exclude=escape_all(exclude))
        return await Watch(self._session, request)._open()

    async def upload(self, source: Name, destination: Name = ".", *, user: str = "",
                     override_permissions: bool = False) -> Transfer:
        """Copies a local file or tree as `cp -r` does: inside `destination` if that is a directory or ends in a slash,
        else under that name. Modes, times and links are kept."""
        await blocking(os.stat, source)
        # Settled once: after a break, the directory that the first try made must not be taken for one to go inside.
        root = escape(destination) or "."
        with suppress(FileNotFoundError):
            if root.endswith("/") or (await self.stat(root, user=user)).is_dir():
                root = posixpath.join(root, escape(_tree.root_name(source)))

        async def rest() -> Iter[pb.FileServiceUploadRequest]:
            with closing(_tree.batches(await blocking(_tree.read_tree, source, root))) as batches:
                batch: list[types_pb2.File]
                while batch := await blocking(next, batches, []):
                    yield pb.FileServiceUploadRequest(files=batch)

        first = pb.FileServiceUploadRequest(workspace=self._workspace, user=user,
                                            override_permissions=override_permissions)
        return unpack(await self._session.send(methods.FILE_UPLOAD, first, rest, lambda: True, idempotent=True),
                      Transfer)

    async def download(self, source: Name, destination: Name = ".", *, user: str = "") -> Transfer:
        """The other way. Nothing lands outside `destination`, and setuid and setgid are dropped."""
        root, place = _tree.root_name(source), os.fsencode(destination)
        if place.endswith(b"/") or os.path.isdir(place):
            place = os.path.join(place, root)
        request = pb.FileServiceDownloadRequest(**self._at(source, user))

        async def attempt() -> Transfer:
            with closing(_tree.Writer(escape(root), place)) as writer:
                with self._session.holding(self._session.open(methods.FILE_DOWNLOAD, request, only=True),
                                           request) as call:
                    while (response := await self._session.receive(call)) is not None:
                        await blocking(writer.add, response.files)
                return await blocking(writer.finish)
        return await self._session.repeating(attempt)

    async def upload_tar(self, archive: Data, path: Name = ".", *, user: str = "") -> Transfer:
        """Unpacks a tar archive, plain or gzipped, into a directory."""
        first = pb.FileServiceUploadTarRequest(**self._at(path, user))
        return unpack(await send_content(self._session, methods.FILE_UPLOAD_TAR, first, archive, idempotent=True),
                      Transfer)

    def download_tar(self, path: Name = ".", *, gzip: bool = False, user: str = "") -> Iter[bytes]:
        """The pieces of a tar archive. A path that ends in "." gives a directory's contents."""
        request = pb.FileServiceDownloadTarRequest(**self._at(path, user), gzip=gzip)
        return self._session.contents(methods.FILE_DOWNLOAD_TAR, request, "content")
