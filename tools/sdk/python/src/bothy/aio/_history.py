"""What has happened: events and the audit log."""

from datetime import datetime

from .. import _methods as methods
from .._wire import timestamp, unpack
from ..types import AuditItem, Event
from ..v1 import audit_pb2, event_pb2
from ._runtime import Iter, opener
from ._session import Session
from ._stream import Stream


class EventStream(Stream[Event]):
    """Events in order, each once, across broken connections."""

    def __init__(self, session: Session, request: event_pb2.EventServiceWatchRequest) -> None:
        self.cursor = request.cursor
        "Just after the last event that was given. Store it with that event's effect, to go on from there later."
        self._request = request
        self._responses = session.stream(methods.EVENT_WATCH, request, self._advance)
        super().__init__(self._events())

    async def close(self) -> None:
        await super().close()
        await self._responses.aclose()

    def _advance(self, response: event_pb2.EventServiceWatchResponse) -> bool:
        self._request.cursor, self._request.from_start = response.cursor, False
        return True

    async def _events(self) -> Iter[Event]:
        async for response in self._responses:
            self.cursor = response.cursor
            if response.HasField("event"):
                yield unpack(response.event, Event)


class Events:
    def __init__(self, session: Session) -> None:
        self._session = session

    @opener
    async def watch(self, *, cursor: str = "", from_start: bool = False, until_now: bool = False, project: str = "",
                    workspace: str = "") -> EventStream:
        """From the cursor, the oldest that is kept, or now. The watch is in place when this returns."""
        events = EventStream(self._session, event_pb2.EventServiceWatchRequest(
            cursor=cursor, from_start=from_start, until_now=until_now, project=project, workspace=workspace))
        if (start := await anext(events._responses, None)) is not None:
            events.cursor = start.cursor
        return events


class Audit:
    def __init__(self, session: Session) -> None:
        self._session = session

    def list(self, *, start_time: datetime | None = None, end_time: datetime | None = None, principal: str = "",
             token_id: str = "", method: str = "", result: str = "", target: str = "",
             page_size: int = 0) -> Iter[AuditItem]:
        """Oldest first."""
        return self._session.pages(methods.AUDIT_LIST, audit_pb2.AuditServiceListRequest(
            start_time=timestamp(start_time), end_time=timestamp(end_time), principal=principal, token_id=token_id,
            method=method, result=result, target=target, page_size=page_size), "items", AuditItem)
