"""Which hospital a table with no hospital column belongs to."""

from collections.abc import Sequence

from carecast.errors import InputError, Option


def owner_of(table: str, unnamed: bool, given: str | None, ids: Sequence[str]) -> str | None:
    """The hospital that the user has `given`, or else the only one in `ids`. None unless the rows are `unnamed`.

    `table` is what an error calls it, such as "series".
    """
    if not unnamed:
        if given is not None:
            advice = f" is for a {table} with no hospital column. Pick rows with "
            raise InputError(Option("hospital"), advice, Option("where"), ".")
        return None
    owner = given or (ids[0] if len(ids) == 1 else None)
    if owner not in ids:
        raise InputError(
            f"The {table} has no hospital column. Pass ",
            Option("hospital"),
            f" with a registered id, such as {ids[0]}, or ",
            Option("columns", {"hospital_id": "THEIRS"}),
            ".",
        )
    return owner
