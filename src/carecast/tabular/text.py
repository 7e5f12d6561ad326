"""A text file as blocks of whole lines in UTF-8."""

import codecs
import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from carecast.errors import InputError, Option
from carecast.tabular.sources import File, check_table_size

MAX_LINE_BYTES = 1 << 20
BLOCK_BYTES = 4 << 20
HEAD_BYTES = 1 << 16
"""The first block is small: the layout is worked out from it."""

_NOT_ASCII = re.compile(r"[^,;|\t\r\n\"]{0,40}[^\x00-\x7f\ufeff][^,;|\t\r\n\"]{0,40}")


class Guess(NamedTuple):
    """An encoding other than UTF-8 that was detected, and a cell by which the user can judge it."""

    encoding: str
    example: str | None


class Text:
    """Iterate over it for the blocks. Only the last can lack a line end."""

    def __init__(self, file: File, encoding: str | None, lines: bool = True) -> None:
        """`lines` is false for a format that may put everything on one line."""
        self.file, self.encoding, self._lines = file, encoding, lines
        self.consumed = self.expanded = 0
        self.guess: Guess | None = None
        self.span: range | None = None
        """Set it to one of `spans`, and the blocks from then on are only of those bytes."""
        self.torn = False
        """The span ended inside quotes, so the next one does not begin with a row."""
        if encoding is not None:
            try:
                b" ".decode(encoding, "ignore")
            except LookupError:
                raise InputError(
                    f'"{encoding}" is not an encoding. Try utf-8, cp1252, gb18030 or utf-16.'
                ) from None

    def __iter__(self) -> Iterator[bytes]:
        carried = b""
        bare_returns = None
        for block in self._decoded():
            if bare_returns is None:
                block = block.removeprefix(codecs.BOM_UTF8)
                bare_returns = b"\r" in block and b"\n" not in block
                if b"\0" in block[:4096] and block[:4096].count(b"\0") > 8:
                    raise InputError(
                        "This is not a text table. Save it as CSV, Excel or Parquet, or pass ",
                        Option("encoding"),
                        ".",
                        source=self.file.name,
                    )
            block = carried + (block.replace(b"\r", b"\n") if bare_returns else block)
            if self._lines:
                self._check_lines(block)
            end = _last_row_end(block)
            carried = block[end:]
            if end:
                yield block[:end]
            if self.span and self.consumed < self.span.start:
                carried = b""
        if carried:
            self.torn = self.consumed < self.file.size
            yield carried

    def spans(self, length: int) -> list[range]:
        """The file as runs of whole lines, about `length` bytes each, or none if it must be read from its start."""
        if self.file.packing or b"\0" in (head := self.file.head(HEAD_BYTES)) or b"\n" not in head:
            return []
        starts = [0]
        with self.file.open() as stream:
            for start in range(length, self.file.size - length // 2, length):
                stream.skip_to(max(start, self.consumed))
                if stream.read_lines(0, MAX_LINE_BYTES).endswith(b"\n") and stream.consumed < self.file.size:
                    starts.append(stream.consumed)
        return list(map(range, starts, [*starts[1:], self.file.size]))

    def whole(self) -> bytes:
        blocks = []
        for block in self:
            check_table_size(self.expanded, self.file.name)
            blocks.append(block)
        return b"".join(blocks)

    def _decoded(self) -> Iterator[bytes]:
        decoder = None
        with self.file.open() as stream:
            length = HEAD_BYTES
            while raw := stream.read_lines(length, MAX_LINE_BYTES):
                self.consumed, self.expanded = stream.consumed, stream.expanded
                # Detection waits for the first bytes that need it, however late in the file they come.
                if decoder is None and (self.encoding or not raw.isascii() or b"\0" in raw[:64]):
                    self.encoding = self.encoding or self._detect(raw)
                    decoder = codecs.getincrementaldecoder(self.encoding)()
                length = BLOCK_BYTES
                yield raw if decoder is None else self._transcode(decoder, raw)
                if self.span:
                    stream.skip_to(self.span.start)
                    length = min(length, self.span.stop - stream.consumed - 1)
                    if length < 0:
                        break
            if decoder is not None:
                yield self._transcode(decoder, b"")

    def _detect(self, raw: bytes) -> str:
        import chardet

        # It gets the text from the first KiB that is not plain ASCII, since it looks only at the start.
        raw = raw[int((np.frombuffer(raw, np.uint8) > 127).argmax()) // 1024 * 1024 :]
        encoding = chardet.detect(raw, prefer_superset=True)["encoding"] or "utf-8"
        if not encoding.lower().startswith("utf-8"):
            line = next(
                (line for line in raw.decode(encoding, "ignore").splitlines() if not line.isascii()), ""
            )
            example = _NOT_ASCII.search(line)
            self.guess = Guess(encoding, example[0].strip() if example else None)
        return encoding

    def _transcode(self, decoder: codecs.IncrementalDecoder, raw: bytes) -> bytes:
        if self.encoding in ("utf-8", "UTF-8-SIG") and raw and raw.isascii() and not decoder.getstate()[0]:
            return raw  # One accent or byte-order mark must not slow a whole log down.
        try:
            return decoder.decode(raw, final=not raw).encode()
        except UnicodeError:
            raise InputError(
                f"The text is not all {self.encoding}, or is truncated. Pass ",
                Option("encoding"),
                ", or save it as UTF-8.",
                source=self.file.name,
            ) from None

    def _check_lines(self, block: bytes) -> None:
        start = 0
        while len(block) - start > MAX_LINE_BYTES:
            start = block.rfind(b"\n", start, start + MAX_LINE_BYTES + 1) + 1
            if not start:
                raise InputError(
                    f"A line is longer than the limit of {MAX_LINE_BYTES >> 20} MiB. "
                    "Check that this is a table with one row to a line.",
                    source=self.file.name,
                )


def _last_row_end(block: bytes) -> int:
    """Just past the last line end that is outside quotes. An unmatched quote far back is a stray one."""
    last = end = block.rfind(b"\n") + 1
    if b'"' not in block:
        return last
    quotes = int(np.count_nonzero(np.frombuffer(block, np.uint8, end) == ord('"')))
    while quotes % 2 and end and last - end < HEAD_BYTES:
        earlier = block.rfind(b"\n", 0, end - 1) + 1
        quotes -= block.count(b'"', earlier, end)
        end = earlier
    return last if quotes % 2 else end
