"""Refuse the id of a hospital that a workspace does not have."""

from collections.abc import Iterable

from carecast.errors import InputError, Private, some_of


def check_known(given: Iterable[str], known: Iterable[str]) -> None:
    if unknown := sorted(set(given).difference(known)):
        raise InputError(
            "No hospital has the id ", Private(some_of(unknown), "given"), ". See carecast hospitals list."
        )
