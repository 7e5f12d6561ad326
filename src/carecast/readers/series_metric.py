"""What a series measures. What its table says of that is obeyed or refused, never overridden."""

import re

from carecast.errors import Message, Option
from carecast.metrics import METRICS, Metric
from carecast.readers.columns import metric_named
from carecast.readers.posted import has_units, is_withdrawn
from carecast.readers.series_shape import Shape
from carecast.readers.series_values import minutes_in
from carecast.tabular.cells import as_text
from carecast.tabular.names import key, listing, naming
from carecast.tabular.sheet import Screen
from carecast.tabular.stamps import time_form

_METRIC_WORDS = re.compile(
    r"(?i)(?<![a-z])(?:present|waiting(?:[ _]time)?|arrivals|attendances|wait(?:[ _]time)?)"
    r"(?:[ _]\(?(?:minutes|mins?|hours|hrs)\)?)?(?![a-z])"
)
_NO_HOSPITAL = re.compile(
    r"(?i)(?<![a-z])(?:patients|people|n|num|number|count|mean|median|min|max|longest|shortest|current|p\d+)(?![a-z])"
)


def settle_metric(screen: Screen, shape: Shape, asked: Metric | None) -> tuple[Metric | None, bool]:
    """The metric, if it is known, and whether the values are lengths of time. Leaves out rows of other metrics."""
    sheet = screen.sheet
    if not shape.values:
        if asked not in (None, "arrivals"):
            raise sheet.error(
                f"The table is a list of arrivals, with no values of {asked}. Name their column with ",
                naming("value"),
                ", or pass ",
                Option("metric", "arrivals"),
                ".",
            )
        return "arrivals", False
    shown, column = (_of_rows(screen, shape.metric, asked), shape.metric) if shape.metric else (None, None)
    if len(shape.values) > 1:
        shown = _of_columns(screen, shape, asked or shown) or shown
    columns = sheet.frame[shape.values[:20]]
    timed = any(has_units(each) or time_form(each) == "clock" for each in columns)
    name, *more = shape.values
    # If the user names both the column and the metric, only a column with a metric's exact name can disagree.
    stated = asked and "value" in screen.options.columns and name not in METRICS
    if shown is None and not more and not stated:
        shown, column = metric_named(name), name
    if asked and (shown or asked) != asked:
        raise sheet.error(f"The table holds {shown}, not {asked}. ", _take_as(shown), column=column)
    metric = asked or shown
    if timed and metric not in (None, "wait_min"):
        raise sheet.error(
            f"The values are lengths of time, not {metric}. If they are waits, pass ",
            Option("metric", "wait_min"),
            ".",
            column=name,
        )
    if metric == "wait_min" and not asked and column in (name, None):
        # Bare numbers under "Wait time" may be hours.
        known_unit = timed or minutes_in(name) or all(map(is_withdrawn, as_text(columns[name]).drop_nulls()))
        return metric if known_unit else None, True
    return metric, timed or metric == "wait_min"


def _take_as(metric: Metric | None) -> Message:
    if metric and METRICS[metric].ingested:
        return Message("Pass ", Option("metric", metric), ", or correct the table.")
    return Message("If that is wrong, correct the table.")


def _of_columns(screen: Screen, shape: Shape, asked: Metric | None) -> Metric | None:
    """What a wide table's names say, as in "North waiting". Keeps only the columns of the metric asked for."""
    split = {name: _hospital_and_metric(name) for name in shape.values}
    metrics = {metric for _, metric in split.values() if metric}
    if not metrics:
        return None
    own = {name: id_ for name, (id_, metric) in split.items() if metric and metric == (asked or metric)}
    if not all(own.values()) and not (asked and len(own) == 1):
        raise screen.sheet.error(
            "The columns ",
            listing(shape.values),
            " seem to be different measures, and not hospitals. Choose one with ",
            naming("value"),
            ".",
        )
    if not asked and len(metrics) > 1:
        screen.report.note(
            f"The columns hold several metrics: {', '.join(sorted(metrics))}. Pick one with ",
            Option("metric"),
            ".",
        )
        return None
    if not own:
        return min(metrics)
    if len(set(own.values())) == len(own):
        shape.values, shape.ids = list(own), list(filter(None, own.values()))
    return asked or metrics.pop()


def _hospital_and_metric(name: str) -> tuple[str, Metric | None]:
    """The hospital is empty where the rest of the name only says how the metric was measured."""
    if not (found := _METRIC_WORDS.search(name)):
        return "", metric_named(name)
    rest = (name[: found.start()] + name[found.end() :]).strip(" _-:.")
    return "" if _NO_HOSPITAL.search(rest) else rest, metric_named(found[0])


def _of_rows(screen: Screen, column: str, asked: Metric | None) -> Metric | None:
    """What a metric column says, once the rows of the metrics that were not asked for are left out."""
    cells = as_text(screen.sheet.frame[column])
    screen.drop_non_records(cells.is_null() | (cells == column))
    labels = cells.filter(screen.among_kept(cells.is_not_null())).unique().sort().to_list()
    wanted = [label for label in labels if asked and metric_named(label) == asked]
    if len(labels) > 1 and len(wanted) != 1:
        known = all(map(metric_named, labels)) and not asked
        how = Message(Option("metric"), " or ") if known else ""
        raise screen.sheet.error(
            "The table holds several metrics: ",
            listing(labels),
            ". Pick one with ",
            how,
            Option("where", {column: labels[0]}),
            ".",
            column=column,
        )
    picked = any(key(each.column) == key(column) for each in screen.options.conditions)
    if asked and labels and not (picked or wanted or metric_named(labels[0])):
        raise screen.sheet.error(
            "The table says that it holds ",
            listing(labels),
            f". If that is {asked}, confirm it with ",
            Option("where", {column: labels[0]}),
            ".",
            column=column,
        )
    if wanted:
        screen.leave_out(cells.ne_missing(wanted[0]), f"another metric than {asked}", column)
    return metric_named((wanted or labels or [""])[0])
