"""Makes a module of the blocking client from its twin in bothy/aio. Every line keeps its number."""

import io
import tokenize

RENAMED = {
    "async": "",
    "await": "",
    "__aenter__": "__enter__",
    "__aexit__": "__exit__",
    "__aiter__": "__iter__",
    "__anext__": "__next__",
    "aclose": "close",
    "aclosing": "closing",
    "anext": "next",
    "asynccontextmanager": "contextmanager",
    "AsyncIterator": "Iterator",
    "StopAsyncIteration": "StopIteration",
}


def unasync(source: str) -> str:
    lines = io.StringIO(source).readlines()
    # From the end, so that no change moves a token that is still to come.
    for token in reversed(list(tokenize.generate_tokens(io.StringIO(source).readline))):
        if token.type == tokenize.NAME and token.string in RENAMED:
            (row, start), (_, end) = token.start, token.end
            line, name = lines[row - 1], RENAMED[token.string]
            lines[row - 1] = line[:start] + (name + line[end:] if name else line[end:].lstrip(" "))
    return "".join(lines) + "\n# Generated from the module of this name in bothy/aio.\n"
