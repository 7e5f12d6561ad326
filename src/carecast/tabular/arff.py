"""Weka's ARFF format, in which many data sets for machine learning are published."""

import re

from carecast.errors import InputError
from carecast.tabular.delimited import Layout
from carecast.tabular.header import check_width, named
from carecast.tabular.options import ReadOptions
from carecast.tabular.sheet import Sheet
from carecast.tabular.sources import File
from carecast.tabular.text import Text


def read_arff(file: File, options: ReadOptions) -> Sheet:
    text = Text(file, options.encoding).whole().decode()
    top, *data = re.split(r"(?im)^[ \t]*@data[^\n]*\n?", text, maxsplit=1)
    found = re.findall(r"""(?im)^\s*@attribute\s+(?:'([^']*)'|"([^"]*)"|(\S+))""", top)
    if not data or not found:
        raise InputError(
            "The ARFF file has no @attribute or @data lines. It may be truncated.", source=file.name
        )
    if re.search(r"(?m)^\s*\{", data[0]):
        raise InputError("Sparse ARFF is not supported. Save it in the dense form.", source=file.name)
    check_width(len(found), file.name)
    header = named(["".join(parts) for parts in found])
    body = re.sub(r"(?m)^\s*%.*$", "", data[0])
    body = re.sub(
        r"""(?m)(?:^|(?<=,))[ \t]*(?:'((?:[^'\\\n]|\\.)*)'[ \t]*|\?[ \t]*(?=,|\r?$))""",
        lambda cell: '"' + re.sub(r"\\(.)", r"\1", cell[1]).replace('"', '""') + '"' if cell[1] else "",
        body,
    )
    layout = Layout(file.name, ",", header, skipped_bytes=0, full_rows=True, loose=True)
    return Sheet(layout.parse(body.encode()), file.name, "ARFF", top.count("\n") + 2, separator=",")
