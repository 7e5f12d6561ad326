import polars as pl
import pytest

from carecast.errors import InputError
from carecast.tabular.conditions import conditions_of
from carecast.tabular.options import ReadOptions
from carecast.tabular.table import read_table

TABLE = """n,outcome,age,band,day
1,home,40,<5,30/03/2025 09:00
2,Walked out,18,5+,31/03/2025 23:00
3,admitted,,5+,01/04/2025 00:00
4,,9,5+,02/04/2025 09:00
"""


@pytest.fixture
def chosen(tmp_path):
    (tmp_path / "t.csv").write_text(TABLE)
    return lambda where: (
        read_table(tmp_path / "t.csv", ReadOptions.parse({"where": where})).frame["n"].to_list()
    )


@pytest.mark.parametrize(
    ("where", "rows"),
    [
        ("outcome!=walked out", [1, 3, 4]),
        ("outcome <> 'home'", [2, 3, 4]),
        ("outcome=", [4]),
        ("age>=18", [1, 2]),
        ("age > 18", [1]),
        ("age<18", [4]),
        (["age<=18", "age>9"], [2]),
        ('band="<5"', [1]),
        ({"band": "<5"}, [1]),
        ({"outcome!": "home"}, [2, 3, 4]),
        ("day<=2025-03-31", [1, 2]),
        ("day>=2025-03-31 23:30", [3, 4]),
    ],
)
def test_rows_chosen(chosen, where, rows):
    assert chosen(where) == rows


@pytest.mark.parametrize(
    "where",
    [
        "age",
        "age=>18",
        "age~=18",
        "age>old",
        "=3",
        "age>1 and age<9",
        "outcome!=home or age=3",
        "day>03/04/2025",
    ],
)
def test_an_expression_that_is_not_understood(chosen, where):
    with pytest.raises(InputError, match="not understood"):
        chosen(where)


@pytest.mark.parametrize("where", ["band>3", "outcome<3", "outcome>2025-01-01"])
def test_a_cell_that_cannot_be_compared_is_not_dropped(chosen, where):
    with pytest.raises(InputError, match=r"row 2.*cannot compare"):
        chosen(where)


@pytest.mark.parametrize("cells", [["18", "19"], ["18.0", "19.0"], [18, 19], [18.0, 19.0]])
@pytest.mark.parametrize("value", ["18", "18.0"])
def test_a_whole_number_matches_with_or_without_its_point(cells, value):
    (condition,) = conditions_of(f"age={value}")
    assert condition.equal(pl.Series(cells)).to_list() == [True, False]
