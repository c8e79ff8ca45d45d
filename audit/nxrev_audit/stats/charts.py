"""The aggregates as one HTML page without scripts: a chart and a table for each."""

import csv
import io
import math
from pathlib import Path
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from nxrev_audit.stats import tables
from nxrev_audit.stats.aggregates import Figures
from nxrev_core.errors import UsageError
from nxrev_core.records.attempt import Json
from nxrev_core.storage import store
from nxrev_core.text import one_line

# Okabe and Ito's colours, which stay apart for colour-blind readers.
_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#999999")
_PLOT_WIDTH, _PANEL_GAP, _BAR, _CHARACTER, _TOP = 720, 36, 14, 7, 34  # in pixels
_PAGES = Environment(
    loader=PackageLoader(__package__, ""), autoescape=True, undefined=StrictUndefined
)
_MARK = b'<meta name="generator" content="nxrev audit">'


class ChartAxis(NamedTuple):
    title: str
    left: float
    width: float
    low: float
    high: float
    in_percent: bool

    def place(self, value: float) -> float:
        return round(self.left + (value - self.low) / (self.high - self.low) * self.width, 1)

    def ticks(self) -> dict[float, str]:
        values = (self.low, (self.low + self.high) / 2, self.high)
        return {self.place(v): f"{v * 100:g}%" if self.in_percent else f"{v:g}" for v in values}


def check_target(path: Path) -> None:
    """Refuse a path that cannot be written, before any judge is paid."""
    if path.suffix.casefold() not in (".html", ".htm") or path.is_dir():
        raise UsageError(f"{path} is no HTML file; give --charts a name such as audit.html")
    if path.is_file():
        with path.open("rb") as file:
            if _MARK not in file.read(500):
                raise UsageError(f"{path} is another page; give --charts a new name")


def write(found: dict[str, list[Figures]], path: Path) -> None:
    conditions = {
        one_line(condition, 1000): [_section(key, rows) for key, rows in own.items()]
        for condition, own in tables.by_condition(found).items()
    }
    page = _PAGES.get_template("charts.html").render(conditions=conditions)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        store.write_atomically(path, page.encode())
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}; choose other --charts") from None


def _section(key: str, rows: list[Figures]) -> Json:
    table = tables.TABLES[key]
    return {
        "key": key,
        "title": table.title,
        "labels": len(table.labels),
        "cells": [list(map(one_line, row)) for row in tables.cells(key, rows)],
        "csv": _csv(rows),
        "svg": _chart(key, rows),
    }


def _csv(rows: list[Figures]) -> str:
    def inert(value: object) -> object:
        """A spreadsheet would run a name that starts like a formula."""
        if not isinstance(value, str):
            return value
        text = one_line(value, 1000)
        return f"'{text}" if text.startswith(("=", "+", "-", "@")) else text

    out = io.StringIO()
    csv.writer(out).writerows([rows[0], *(map(inert, row.values()) for row in rows)])
    return out.getvalue()


def _chart(key: str, rows: list[Figures]) -> str:
    """Horizontal bars: side by side, stacked, or in a panel for each column."""
    table = tables.TABLES[key]
    names = [one_line(": ".join(row[each] for each in table.labels), 90) for row in rows]
    left = 16 + _CHARACTER * max(map(len, names))
    axes = _axes(key, rows, left)
    row_height = 10 + _BAR * (len(table.charted) if table.chart == "grouped" else 1)
    bars, ranges = [], []
    for at, row in enumerate(rows):
        start = 0.0
        for number, column in enumerate(table.charted):
            if row[column] is None:
                continue
            axis = axes[number if table.chart == "panels" else 0]
            y = _TOP + at * row_height + 5 + _BAR * (number if table.chart == "grouped" else 0)
            x, end = sorted((axis.place(start), axis.place(start + row[column])))
            colour = "#56b4e9" if table.chart == "panels" else _COLOURS[number]
            bars.append((x, y, round(end - x, 1), colour))
            start += row[column] if table.chart == "stacked" else 0
            if f"{column}_min" in row:
                low, high = (axis.place(row[column + each]) for each in ("_min", "_max"))
                ranges.append((low, high, y + _BAR / 2))
    in_legend = () if table.chart == "panels" else map(tables.heading, table.charted)
    return _PAGES.get_template("chart.svg").render(
        title=table.title,
        left=left,
        width=left + _PLOT_WIDTH + 60,
        top=_TOP,
        bottom=_TOP + len(rows) * row_height,
        names={_TOP + (at + 0.5) * row_height: name for at, name in enumerate(names)},
        legend=list(zip(in_legend, _COLOURS, strict=False)),
        axes=axes,
        bars=bars,
        bar_height=_BAR,
        ranges=ranges,
    )


def _axes(key: str, rows: list[Figures], left: int) -> list[ChartAxis]:
    table = tables.TABLES[key]
    if table.chart != "panels":
        return [ChartAxis("", left, _PLOT_WIDTH, 0, 1, tables.is_share(key, table.charted[0]))]
    axes, step = [], (_PLOT_WIDTH + _PANEL_GAP) / len(table.charted)
    for number, column in enumerate(table.charted):
        values = [row.get(f"{column}_max", row[column]) or 0 for row in rows]
        in_percent = tables.is_share(key, column)
        high = 1 if in_percent or max(values) <= 0 else _round_above(max(values))
        low = -1 if min(values) < 0 else 0  # only a correlation is ever negative
        place = left + number * step, step - _PANEL_GAP
        axes.append(ChartAxis(tables.heading(column), *place, low, high, in_percent))
    return axes


def _round_above(value: float) -> float:
    unit: float = 10 ** math.floor(math.log10(value))
    return math.ceil(value / unit) * unit
