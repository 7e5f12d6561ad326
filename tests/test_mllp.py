from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from carecast.mllp import HALF_SENT, TOO_LARGE, Frame, Frames, FramingError, framed

LIMIT = 20
pieces = st.sampled_from([b"a", b"\r", b"\x0b", b"\x1ca", b"MS", b"H|", b"0123456789"])
bodies = st.lists(pieces, max_size=6).map(b"".join).filter(lambda body: b"\x0bMSH" not in body)


@given(st.lists(st.tuples(st.sampled_from([b"", b"\r\n", b"junk"]), bodies)), st.sets(st.integers(0, 200)))
def test_frames_are_the_same_wherever_the_stream_is_cut(sent, cuts):
    stream = b"".join(between + framed(b"MSH" + body) for between, body in sent)
    frames = Frames(LIMIT)
    parts = [stream[start:end] for start, end in pairwise([0, *sorted(cuts), None])]
    found = [frame.fault or frame.content for part in parts for frame in frames.feed(part)]
    assert found == [b"MSH" + body if len(body) + 3 <= LIMIT else TOO_LARGE for _, body in sent]
    assert not frames.unfinished


def test_a_new_message_ends_an_unfinished_one():
    assert [*Frames(LIMIT).feed(b"\x0bMSH|a" + framed(b"MSH|b"))] == [
        Frame(b"MSH|a", HALF_SENT),
        Frame(b"MSH|b"),
    ]


@pytest.mark.parametrize(
    "stream",
    [b"\x0b" + b"a" * 5 * LIMIT, b"POST / HTTP/1.1\r\n\r\n" + framed(b"MSH|"), b"\x16\x03\x01", b"a" * 5000],
)
def test_endless_frames_and_other_protocols_end_the_connection(stream):
    frames = Frames(LIMIT)
    with pytest.raises(FramingError):
        for at in range(len(stream)):
            assert all(frame.fault for frame in frames.feed(stream[at : at + 1]))
