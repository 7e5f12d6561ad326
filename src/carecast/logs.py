"""Structured logs: one JSON object a line, with no device id, patient id or position.

carecast's own records are a fixed message and `extra` fields. Any other text might quote a user's row or request.
So a library's record keeps only where it came from, and an unexpected exception only its type and its stack.
"""

import json
import logging
import sys
import threading
import traceback
import warnings
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from carecast.errors import CarecastError, CarecastWarning, for_log

_log = logging.getLogger(__name__)
_NOT_EXTRA = {*vars(logging.makeLogRecord({})), "message", "asctime"}
_FRAMES = 12


def configure(handler: logging.Handler | None = None) -> None:
    """Send records, warnings and uncaught exceptions to `handler`, or else to standard error."""
    handler = handler or logging.StreamHandler()
    handler.setFormatter(_JsonLines())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("carecast").setLevel(logging.INFO)
    warnings.showwarning = _log_warning
    sys.excepthook = lambda _kind, error, _stack: _log_uncaught(error)
    threading.excepthook = lambda raised: _log_uncaught(raised.exc_value)
    sys.unraisablehook = lambda raised: _log_uncaught(raised.exc_value)


def describe(error: BaseException) -> dict[str, Any]:
    """What may be logged of an exception."""
    name = type(error).__name__
    if isinstance(error, CarecastError):
        return {"error": name, "reason": for_log(error.message)}
    if isinstance(error, OSError) and error.errno:
        return {"error": name, "reason": error.strerror}
    frames = traceback.extract_tb(error.__traceback__)[-_FRAMES:]
    return {"error": name, "stack": [_place(frame.filename, frame.lineno) for frame in frames]}


def redacted(value: Any) -> Any:
    """`value` with the private parts taken out of every message in it, at any depth."""
    if isinstance(value, dict):
        return {redacted(key): redacted(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [*map(redacted, value)]
    return for_log(value) if isinstance(value, str) else value


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
        }
        if record.name.partition(".")[0] == "carecast":
            line["message"] = str(record.msg)
            line |= {
                name: redacted(value)
                for name, value in vars(record).items()
                if name not in _NOT_EXTRA and name not in line
            }
        else:
            line |= {"message": "library message", "at": _place(record.pathname, record.lineno)}
        if record.exc_info and record.exc_info[1]:
            line |= describe(record.exc_info[1])
        return json.dumps(line, default=_as_text)


def _as_text(value: Any) -> Any:
    if isinstance(value, BaseException):
        return describe(value)
    return value.isoformat() if isinstance(value, datetime) else str(value)


def _place(path: str, line: int | None) -> str:
    return f"{'/'.join(Path(path).parts[-2:])}:{line}"


def _log_warning(
    message: Warning | str, category: type[Warning], filename: str, lineno: int, *_more: Any, **_named: Any
) -> None:
    if isinstance(message, CarecastWarning):
        _log.warning("warning", extra={"reason": for_log(message.args[0])})
    else:
        _log.warning("library warning", extra={"error": category.__name__, "at": _place(filename, lineno)})


def _log_uncaught(error: BaseException | None) -> None:
    _log.error("uncaught exception", exc_info=error)
