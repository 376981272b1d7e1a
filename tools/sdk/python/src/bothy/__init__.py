"""The Python SDK of bothy. `bothy.aio` has the same classes for asyncio.

    with bothy.Client() as client:
        print(client.run("echo hello").stdout)
"""

from . import errors as errors
from ._closed import ClosedMonth as ClosedMonth
from ._code import CodeResult as CodeResult
from ._error import Error as Error
from ._input import PIPE as PIPE
from ._output import Chunk as Chunk, Result as Result
from ._sync import *
from ._version import VERSION
from .types import *

__version__ = VERSION
