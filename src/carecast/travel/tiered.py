"""Kernels that run as plain Python until compiling them pays.

Loading Numba takes longer than a command that asks for one trip spends searching. A server soon earns it back.
"""

import time
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

_STEP_S = 3e-7
"""About what one pass of an inner loop takes in Python."""


class Tiered:
    """Wraps loops that take numbers and arrays, and only index the arrays."""

    patience_s = 0.25
    """How long a kernel may run uncompiled, over all its calls."""

    def __init__(self, loops: Callable[..., Any]) -> None:
        self._loops, self._spent_s = loops, 0.0

    def __call__(self, *arguments: Any, steps: int = 0) -> Any:
        """`steps` warns of a call that would outlast the patience by itself."""
        if self._spent_s + steps * _STEP_S > self.patience_s:
            self._spent_s = np.inf
            return self._compiled(*arguments)
        started_s = time.thread_time()
        # Python reads a memory view several times faster than an array.
        result = self._loops(*(each.data if isinstance(each, np.ndarray) else each for each in arguments))
        self._spent_s += time.thread_time() - started_s
        return result

    @cached_property
    def _compiled(self) -> Callable[..., Any]:
        from carecast.compiling import kernel

        return kernel()(self._loops)
