"""Records as CSV, in which text stays text when a spreadsheet opens it."""

import csv
import re
import sys
from collections.abc import Iterable, Mapping, Sequence

from poolkeeper_client.cli.terminal import plain

# A spreadsheet begins a formula with one of these. One that splits at semicolons also begins a cell after each.
_FORMULA = re.compile(r"""(^|;)(?=[\s"]*[-=+@\uff0d\uff1d\uff0b\uff20])""")


def show_csv(columns: Sequence[str], records: Iterable[Mapping[str, object]]) -> None:
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(columns)
    writer.writerows([_cell(record.get(column)) for column in columns] for record in records)


def _cell(value: object) -> object:
    text = " ".join(map(str, value)) if isinstance(value, list) else value
    return _FORMULA.sub(r"\1'", plain(text).plain) if isinstance(text, str) else text
