"""The ranked list. It is the busiest page, so all but the answer is rendered once a second, as a frame with gaps."""

import re
import secrets
from functools import lru_cache
from typing import Any

from fastapi import Request, Response
from jinja2.utils import htmlsafe_json_dumps
from markupsafe import escape

from carecast.recommend.answers import Answer, Entry
from carecast.recommend.safety import danger_signs
from carecast.web.language import PageLanguage
from carecast.web.live import Live
from carecast.web.pages import macros
from carecast.web.patients.page import as_page, need_query, page, words_for
from carecast.web.patients.trip import Trip, choices
from carecast.web.patients.words import Words
from carecast.workspace.public import Published

_GAPS = {
    name: secrets.randbits(63) | 1 << 63
    for name in ("at", "q", "place", "start", "marks", "guidance", "notes", "cards", "footnotes")
}
"""What marks each in a frame: a number, which is the same in text and in JSON, and which nobody can guess."""
_NAMES = {str(mark): name for name, mark in _GAPS.items()}
_MARKS = re.compile(f"({'|'.join(_NAMES)})")
_MOST_FRAMES = 200
_PIECES = "patients/answer.html"
_FOOTNOTES = ("no_roads", "nearest_specialist")
"""Each card already says that its time is an estimate, and a far specialist must not be read first."""


class _AnyTrip(Trip, frozen=True):
    """With gaps for all that tells where it starts."""

    named: bool = False

    @property
    def start(self) -> Any:
        return _GAPS["start"]

    @property
    def place(self) -> str:
        return str(_GAPS["place"]) * self.named


def results_page(
    request: Request, published: Published, trip: Trip, start: tuple[float, float], answer: Answer
) -> Response:
    """`published` is what gave the answer. The server may have loaded another since."""
    words, entries, live = words_for(request), answer.hospitals, request.app.state.live
    parts, in_frame = macros(_PIECES, words.language), danger_signs(trip.need)
    guidance = [each for each in answer.guidance[1:] if each.kind != "simulated" and each not in in_frame]
    query = need_query(trip.need)
    cards = [_card(words, each, trip, query, answer.emergency, published) for each in entries]
    filled = {
        "at": escape(trip.at),
        "q": escape(trip.q),
        "place": escape(trip.place),
        "start": htmlsafe_json_dumps(start[::-1]),
        "marks": htmlsafe_json_dumps([(each.hospital_id, each.rank, each.crowding_word) for each in entries]),
        "guidance": parts.guidance(words, guidance),
        "notes": parts.notes(words, [note for note in answer.notes if note.kind not in _FOOTNOTES]),
        "cards": "".join(cards),
        "footnotes": parts.notes(words, [note for note in answer.notes if note.kind in _FOOTNOTES]),
    }
    pieces = _frame(request, live, words, trip, bool(entries)).copy()
    pieces[1::2] = [filled[_NAMES[mark]] for mark in pieces[1::2]]
    return as_page(request, "".join(pieces), words.language)


def _card(words: Words, entry: Entry, trip: Trip, query: str, emergency: bool, published: Published) -> str:
    language, id_, name, crowd = words.language, entry.hospital_id, entry.name, ("", "", "")
    if not emergency:
        # A share of a stand-in would be a wrong number.
        exact = entry.crowding is not None and not published.is_few(published.offered[id_])
        state = words.state_on_arrival(entry)
        crowd = state, words.state(state), words.share_on_arrival(entry) if exact else ""
    age = entry.as_of and words.age(entry.as_of)
    pieces = (
        _piece(language, "card_top", entry.rank, id_, name, emergency, query),
        _piece(language, "figures", *words.main_figure(entry, emergency), *crowd),
        _piece(language, "trip", *words.journey(entry, trip.mode)),
        _piece(language, "reasons", *words.reasons(entry)),
        _piece(language, "card_foot", entry.rank == 1, id_, name, entry.level, entry.phone, age),
    )
    return "".join(pieces)


@lru_cache(maxsize=32_768)
def _piece(language: PageLanguage, macro: str, *values: object) -> str:
    """No piece names a hospital beside a distance, which would tell where a patient was."""
    return str(getattr(macros(_PIECES, language), macro)(*values))


def _frame(request: Request, live: Live, words: Words, trip: Trip, listed: bool) -> list[str]:
    """Text and marks by turns."""
    at, q = (str(_GAPS[name]) * bool(getattr(trip, name)) for name in ("at", "q"))
    anywhere = _AnyTrip(at, q, trip.need, trip.mode, trip.prefer, bool(trip.place))
    frames, key = live.frames, (anywhere, listed, words.language, int(words.now.timestamp()))
    if key not in frames:
        if len(frames) >= _MOST_FRAMES:
            frames.clear()
        made = page(request, "results", trip=anywhere, listed=listed, gaps=_GAPS, **choices(live.published))
        frames[key] = _MARKS.split(bytes(made.body).decode())
    return frames[key]
