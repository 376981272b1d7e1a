from collections.abc import Iterable, Mapping
from contextlib import aclosing

from .. import _methods as methods
from .._retry import Repeat
from .._wire import Name, escape_all, unpack
from ..types import FileChange, Snapshot
from ..v1 import snapshot_pb2 as pb
from ._runtime import Iter
from ._session import Session
from ._source import Data, send_content


class Snapshots:
    """A workspace's disk at chosen moments. `snapshot` is a name or an id. None of this wakes the workspace."""

    def __init__(self, session: Session, workspace: str) -> None:
        self._session, self._workspace = session, workspace

    async def create(self, name: str | None = None, *, labels: Mapping[str, str] | None = None, keep: bool = False,
                     replace: bool = False, store_later: bool = False, idempotency_key: str | None = None) -> Snapshot:
        """Returns once it is in the store, unless `store_later` is set. `keep` shields it from retention."""
        request = pb.SnapshotServiceCreateRequest(workspace=self._workspace, name=name, labels=labels, keep=keep,
                                                  replace=replace, store_later=store_later)
        answer = await self._session.call(methods.SNAPSHOT_CREATE, request, key=idempotency_key, takes=None,
                                          repeat=Repeat.WHILE_KEY_HOLDS)
        return unpack(answer.snapshot, Snapshot)

    def list(self, *, page_size: int = 0) -> Iter[Snapshot]:
        """Oldest first."""
        request = pb.SnapshotServiceListRequest(workspace=self._workspace, page_size=page_size)
        return self._session.pages(methods.SNAPSHOT_LIST, request, "snapshots", Snapshot)

    async def delete(self, snapshot: str | Snapshot) -> None:
        request = pb.SnapshotServiceDeleteRequest(workspace=self._workspace, snapshot=snapshot_id(snapshot))
        await self._session.call(methods.SNAPSHOT_DELETE, request)

    async def restore(self, snapshot: str | Snapshot) -> None:
        """Ends the workspace's processes, and makes its disk a copy of the snapshot."""
        request = pb.SnapshotServiceRestoreRequest(workspace=self._workspace, snapshot=snapshot_id(snapshot))
        await self._session.call(methods.SNAPSHOT_RESTORE, request, repeat=Repeat.WHILE_KEY_HOLDS)

    async def diff(self, snapshot: str | Snapshot, to_snapshot: str | Snapshot | None = None, *,
                   paths: Name | Iterable[Name] = (), text: bool = False) -> Iter[FileChange]:
        """What has changed since it, up to the other or to now. `text` adds a patch for each text file."""
        request = pb.SnapshotServiceDiffRequest(workspace=self._workspace, snapshot=snapshot_id(snapshot), text=text,
                                                to_snapshot=snapshot_id(to_snapshot), paths=escape_all(paths))
        async with aclosing(self._session.stream(methods.SNAPSHOT_DIFF, request)) as responses:
            async for response in responses:
                for change in response.changes:
                    yield unpack(change, FileChange)

    def export_archive(self, snapshot: str | Snapshot | None = None) -> Iter[bytes]:
        """The pieces of a .tar.zst of the snapshot, or of the disk as it is now."""
        request = pb.SnapshotServiceExportRequest(workspace=self._workspace, snapshot=snapshot_id(snapshot))
        return self._session.contents(methods.SNAPSHOT_EXPORT, request, "content")

    async def import_archive(self, archive: Data, name: str | None = None, *, labels: Mapping[str, str] | None = None,
                             keep: bool = False, replace: bool = False, allow_other_image: bool = False) -> Snapshot:
        """Makes a snapshot of what `export_archive` gave. Restore or fork it to use it."""
        first = pb.SnapshotServiceImportRequest(workspace=self._workspace, name=name, labels=labels, keep=keep,
                                                replace=replace, allow_other_image=allow_other_image)
        answer = await send_content(self._session, methods.SNAPSHOT_IMPORT, first, archive, idempotent=False)
        return unpack(answer.snapshot, Snapshot)


def snapshot_id(snapshot: str | Snapshot | None) -> str | None:
    return snapshot.id if isinstance(snapshot, Snapshot) else snapshot
