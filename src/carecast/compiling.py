"""Numba kernels: compiled at their first call, and kept on disk where that can be written."""

import logging
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any
from zlib import crc32

from numba import njit
from numba.core import event
from numpy.typing import NDArray

_log = logging.getLogger(__name__)


def kernel(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """A decorator that takes `njit`'s options. The kernel releases the interpreter lock."""
    options |= {"nogil": True, "no_cfunc_wrapper": True}  # Nothing calls it from C.

    def compiled(loops: Callable[..., Any]) -> Any:
        # It names the cache's files. Numba fails on those of an earlier release that refer to a class now gone.
        loops.__qualname__ += f"_{crc32(Path(loops.__code__.co_filename).read_bytes()):x}"
        try:
            return njit(cache=True, **options)(loops)
        except RuntimeError:  # Neither the package's folder nor the user's cache can be written.
            _say_once(
                "There is nowhere to keep compiled code. Set NUMBA_CACHE_DIR to a folder, or each run is slow."
            )
            return njit(**options)(loops)

    return compiled


def can_keep() -> bool:
    """Whether what is compiled now will be there for the next run."""
    try:
        njit(cache=True)(can_keep)
    except RuntimeError:
        return False
    return True


def read_only(array: NDArray[Any]) -> NDArray[Any]:
    """A view for a kernel. Polars lends read-only arrays, and Numba would compile again for writable ones."""
    view = array.view()
    view.flags.writeable = False
    return view


@cache
def _say_once(message: str) -> None:
    """Where no logging is set up, a warning goes to standard error as it is."""
    _log.warning(message)


class _Announcer(event.Listener):
    def on_start(self, started: event.Event) -> None:
        if started.data["dispatcher"].py_func.__module__.startswith("carecast."):
            _say_once(
                "Compiling the fast paths for this machine. It takes some seconds, on a first run only. "
                "carecast compile does them all at once."
            )

    def on_end(self, ended: event.Event) -> None:
        pass


event.register("numba:compile", _Announcer())
