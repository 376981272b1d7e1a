"""The code interpreter and the browser."""

from collections.abc import Callable
from contextlib import aclosing

from .. import _methods as methods
from .._code import CodeResult
from .._wire import Env, Name, Seconds, duration, escape, escape_env, seconds, unpack, word
from ..types import CodeContext, CodeError, CodeValue, DevTools, Language, Screenshot
from ..v1 import browser_pb2, code_pb2 as pb
from ._session import Session, new_key

OnCode = Callable[[str, str | CodeValue], object]
"Takes stdout or stderr, with text; or value, with one."
BROWSER_S_MAX = 120


async def run_code(session: Session, workspace: str, code: str, language: Language | str | None, context: str,
                   env: Env | None, timeout: Seconds | None, on_output: OnCode | None, room: int) -> CodeResult:
    request = pb.CodeServiceRunRequest(workspace=workspace, code=code, language=word(Language, language),
                                       context=context, env=escape_env(env), timeout=duration(timeout))
    texts: dict[str, list[str]] = {"stdout": [], "stderr": []}
    values, error, finished = [], None, pb.CodeFinished()
    dropped = 0
    async with aclosing(session.stream(methods.CODE_RUN, request, key=new_key())) as events:
        async for event in events:
            kind = event.WhichOneof("event")
            if kind == "error":
                error = unpack(event.error, CodeError)
            elif kind == "finished":
                finished = event.finished
            elif kind in ("value", *texts):
                shown = unpack(event.value, CodeValue) if kind == "value" else getattr(event, kind).decode()
                if on_output:
                    on_output(kind, shown)
                if event.ByteSize() > room:
                    dropped += event.ByteSize()
                    continue
                room -= event.ByteSize()
                if isinstance(shown, CodeValue):
                    values.append(shown)
                else:
                    texts[kind].append(shown)
    return CodeResult("".join(texts["stdout"]), "".join(texts["stderr"]), values, error, finished.run_count,
                      finished.timed_out, dropped)


class Contexts:
    """The interpreters in which `Workspace.run_code` runs. Each language has one of its own name."""

    def __init__(self, session: Session, workspace: str) -> None:
        self._session, self._workspace = session, workspace

    async def create(self, name: str = "", *, language: Language | str | None = None, cwd: Name = "",
                     replace: bool = False) -> CodeContext:
        """With `replace`, one that has that name is started afresh."""
        request = pb.CodeServiceCreateRequest(workspace=self._workspace, name=name, language=word(Language, language),
                                              cwd=escape(cwd), replace=replace)
        return unpack((await self._session.call(methods.CODE_CREATE, request)).context, CodeContext)

    async def interrupt(self, name: str = "python") -> bool:
        """Its variables stay. False if it was running nothing."""
        request = pb.CodeServiceInterruptRequest(workspace=self._workspace, context=name)
        return (await self._session.call(methods.CODE_INTERRUPT, request)).interrupted

    async def delete(self, name: str = "python") -> None:
        request = pb.CodeServiceDeleteRequest(workspace=self._workspace, context=name)
        await self._session.call(methods.CODE_DELETE, request)

    async def list(self) -> list[CodeContext]:
        answer = await self._session.call(methods.CODE_LIST, pb.CodeServiceListRequest(workspace=self._workspace))
        return [unpack(context, CodeContext) for context in answer.contexts]


class Browser:
    """Chromium, in a workspace whose image has it."""

    def __init__(self, session: Session, workspace: str) -> None:
        self._session, self._workspace = session, workspace

    async def open(self, *, lifetime: Seconds | None = None) -> DevTools:
        """Its `url` is for Playwright's connect_over_cdp."""
        request = browser_pb2.BrowserServiceOpenRequest(workspace=self._workspace, lifetime=duration(lifetime))
        return unpack(await self._session.call(methods.BROWSER_OPEN, request, takes=BROWSER_S_MAX), DevTools)

    async def screenshot(self, url: str, *, width_pixels: int = 0, height_pixels: int = 0, full_page: bool = False,
                         wait_for: str = "", timeout: Seconds | None = None) -> Screenshot:
        """With the page's errors. `wait_for` is a CSS selector."""
        request = browser_pb2.BrowserServiceScreenshotRequest(
            workspace=self._workspace, url=url, width_pixels=width_pixels, height_pixels=height_pixels,
            full_page=full_page, wait_for=wait_for, timeout=duration(timeout))
        takes = BROWSER_S_MAX + seconds(timeout or 0)
        return unpack(await self._session.call(methods.BROWSER_SCREENSHOT, request, takes=takes), Screenshot)
