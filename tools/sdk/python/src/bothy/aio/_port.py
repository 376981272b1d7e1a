"""Plain TCP to a workspace's port."""

from .. import _methods as methods
from .._wire import PIECE_BYTES
from ..v1.port_pb2 import PortServiceForwardRequest as Request, PortServiceForwardResponse as Response
from ._runtime import Call
from ._session import Session
from ._stream import Closing


class Connection(Closing):
    """One TCP connection. One thread or task may send while another receives. To close it before both directions have
    ended resets it."""

    def __init__(self, session: Session, call: Call[Request, Response]) -> None:
        self._session, self._call = session, call
        self._has_ended = self._is_shut = False

    async def send(self, data: bytes) -> None:
        """All of it, waiting while the other end does not read."""
        for at in range(0, len(data), PIECE_BYTES):
            if self._is_shut or not await self._call.send(Request(data=data[at:at + PIECE_BYTES])):
                raise BrokenPipeError("the connection takes no more")

    async def shutdown(self) -> None:
        """Ends this direction. The other goes on."""
        if not self._is_shut:
            self._is_shut = True
            await self._call.close_send()

    async def receive(self) -> bytes:
        """The next bytes that arrive, or b"" once the other end has sent its last."""
        while not self._has_ended:
            response = await self._session.receive(self._call)
            self._has_ended = response is None or response.end
            if response and response.data:
                return response.data
        return b""

    async def close(self) -> None:
        try:
            if self._is_shut and self._has_ended:  # The status says that all that was sent has been delivered.
                await self._session.receive(self._call)
        finally:
            self._is_shut, self._has_ended = True, False
            self._session.connections.release(self._call)


async def connect(session: Session, workspace: str, port: int) -> Connection:
    first = Request(workspace=workspace, port=port)

    async def attempt() -> Connection:
        call = session.open(methods.PORT_FORWARD, first, only=False)
        try:
            await call.send(first)
            await session.receive(call)
        except BaseException:
            session.connections.release(call)
            raise
        return Connection(session, call)
    return await session.repeating(attempt)
