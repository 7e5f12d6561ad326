import warnings
from collections import Counter

import pandas as pd
import polars as pl
import pytest

from carecast.api.frames import like, warn_of
from carecast.errors import CarecastWarning
from carecast.tabular.report import NOT_CHOSEN, Report


def test_pandas_comes_back_for_pandas_only():
    result = pl.DataFrame({"a": [1]})
    assert isinstance(like(result, [pd.DataFrame()]), pd.DataFrame)
    assert like(result, "a.csv") is result


def test_rows_left_out_warn_unless_the_user_chose_so():
    with pytest.warns(CarecastWarning, match="Left out 2 rows: no time"):
        warn_of(Report(rejected=Counter({"no time": 2})))
    with warnings.catch_warnings(action="error"):
        warn_of(Report(rejected=Counter({NOT_CHOSEN: 2})))


def test_the_warning_does_not_depend_on_which_piece_was_read_first():
    for reasons in (["no time", "no id"], ["no id", "no time"]):
        with pytest.warns(CarecastWarning, match="no id.*no time"):
            warn_of(Report(rejected=Counter(reasons)))
