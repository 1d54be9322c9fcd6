"""What the reports' plots share: colours, sizes and files."""

import io
import threading
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Final, Literal

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hypnod.formats.text import printable

INK, DIM, WARN = "#22252b", "#6b7079", "#b4531a"
# Matplotlib's font caches are shared and not thread-safe, so one figure is drawn at a time.
_drawing: Final = threading.Lock()


@dataclass(frozen=True, slots=True)
class PlotLayout:
    width: float
    """In inches. Text has one size, so a narrow picture is legible on a narrow screen."""
    most_ticks: int
    titled: bool = False


ALONE: Final = PlotLayout(9, 11, titled=True)
ON_PAGE: Final = PlotLayout(9, 11)
ON_PHONE: Final = PlotLayout(3.7, 4)


def render(
    paint: Callable[[Figure, PlotLayout], None], layout: PlotLayout, kind: Literal["png", "svg"]
) -> bytes:
    figure, content = Figure(), io.BytesIO()
    with _drawing, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        paint(figure, layout)
        figure.savefig(content, format=kind, dpi=160)
    return content.getvalue()


def put_title(figure: Figure, *lines: str) -> None:
    title = "\n".join(printable(line, "") for line in lines)
    figure.suptitle(title, x=0.01, ha="left", fontsize=10, color=INK, parse_math=False)


def restyle(panel: Axes) -> None:
    panel.spines[["top", "right", "left"]].set_visible(False)
    panel.spines["bottom"].set_color("#b8bcc3")
    panel.tick_params(length=0, labelcolor=INK, labelsize=9)
    panel.grid(color="#eceef0", lw=0.6)
    panel.set_axisbelow(True)
