"""The redundancy matrix of `hypnod inspect`, as a shaded table and as a picture."""

import io
import warnings
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from hypnod.formats.text import printable
from hypnod.models.redundancy import MOST_PER_KIND, Redundancy
from hypnod.reports.inspection import aligned

_TITLE = "% of each row's variation that the other sensors explain"
_SHADES, _SHADE_FROM_PERCENT = " ░▒▓█", (5, 15, 30, 60)


def _percent(redundancy: Redundancy) -> NDArray[np.int64]:
    """The matrix in percent, with each row's total as a last column. Negative shares become 0."""
    shares = np.column_stack([redundancy.shares, redundancy.shares.sum(1)])
    percent: NDArray[np.int64] = (100 * shares.clip(0, 1)).round().astype(np.int64)
    return percent


def as_table(redundancy: Redundancy) -> Iterator[str]:
    names = [sensor.name for sensor in redundancy.sensors]
    rows = [
        [
            "sensor",
            *(f"{i:>5}" for i in range(1, len(names) + 1)),
            "  all",
            "best cover",
        ]
    ]
    for i, row in enumerate(_percent(redundancy)):
        shades = np.digitize(row, _SHADE_FROM_PERCENT)
        cells = [f"{_SHADES[s] * 2}{value:>3}" for s, value in zip(shades, row, strict=True)]
        cells[i] = "    -"
        best = int(row[:-1].argmax())
        rows.append([f"{i + 1} {names[i]}", *cells, names[best] if shades[best] else "none"])
    yield f"redundancy: {_TITLE}"
    yield from aligned(rows)
    if redundancy.left_out:
        left_out = ", ".join(redundancy.left_out)
        yield f"note: the matrix has the first {MOST_PER_KIND} sensors of a kind, so not {left_out}"


def as_png(redundancy: Redundancy) -> bytes:
    from matplotlib.figure import Figure

    names = [printable(sensor.name, "")[:30] for sensor in redundancy.sensors]
    percent = np.ma.array(_percent(redundancy), mask=np.eye(len(names), len(names) + 1, dtype=bool))
    side = 0.5 * len(names)
    figure = Figure((side + 4.5, side + 2.5), layout="constrained")
    panel = figure.subplots()
    panel.set_facecolor("0.85")
    figure.colorbar(panel.imshow(percent, cmap="Blues", vmin=0, vmax=100))
    for (row, column), value in np.ma.ndenumerate(percent):  # type: ignore[no-untyped-call]
        colour = "white" if value > 55 else "black"
        panel.text(column, row, str(value), ha="center", va="center", color=colour)
    columns = [*names, "all together"]
    panel.set_xticks(range(len(columns)), columns, rotation=40, ha="right", parse_math=False)
    panel.set_yticks(range(len(names)), names, parse_math=False)
    panel.axvline(len(names) - 0.5, color="black")
    panel.set(xlabel="covered by", ylabel="sensor")
    figure.suptitle(_TITLE, fontsize=10)
    picture = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure.savefig(picture, format="png", dpi=120)
    return picture.getvalue()
