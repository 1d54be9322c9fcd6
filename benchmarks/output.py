"""Markdown tables and rows of plots."""

from collections.abc import Iterable
from itertools import chain

from matplotlib.figure import Figure


def table(header: Iterable[object], rows: Iterable[Iterable[object]], digits: int = 3) -> None:
    header = list(header)
    for row in chain([header, ["---"] * len(header)], rows):
        cells = (f"{cell:.{digits}f}" if isinstance(cell, float) else str(cell) for cell in row)
        print(f"| {' | '.join(cells)} |")
    print()


def panels(columns: int, rows: int = 1, **options):
    figure = Figure(figsize=(min(4.5 * columns, 12), 3.4 * rows), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False, **options).ravel()
