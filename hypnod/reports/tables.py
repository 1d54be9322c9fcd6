"""A report's figures as the tables that the terminal and the page share."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Final

from hypnod.reports.breathing import DISTURBED, DISTURBED_BY_STAGE, FROM_THE_HEART
from hypnod.reports.figures import NAMES, Figure
from hypnod.reports.limits import has_only_oxygen
from hypnod.reports.night import Night
from hypnod.reports.report import Report
from hypnod.reports.sleep import EPOCH_MIN
from hypnod.terms import STAGES

RANGE: Final = "90% range"
STAGE_NAMES: Final = {
    "W": "Awake (W)",
    "N1": "Dozing (N1)",
    "N2": "Light sleep (N2)",
    "N3": "Deep sleep (N3)",
    "R": "REM sleep (R)",
}
_UNITS: Final = {
    "_min_per_h": " min/h",
    "_per_h": "/h",
    "_percent": "%",
    "_bpm": "/min",
    "_per_min": "/min",
    "_min": " min",
}


@dataclass(frozen=True, slots=True)
class Table:
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]
    """Each begins with its name."""


def value_text(key: str, figure: Figure) -> str:
    if figure.value is None:
        return "unknown" if figure.why_unknown else "none"
    unit = next((unit for ending, unit in _UNITS.items() if ending in key), None)
    return f"{figure.value:.1f}{unit}" if unit else f"{figure.value:g}"


def range_text(figure: Figure) -> str:
    """Empty for a figure that is exact, or has no range."""
    if not figure.range or not figure.width:
        return ""
    digits = 0 if isinstance(figure.value, int) else 1
    return "–".join(f"{end:.{digits}f}" for end in figure.range)


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def stager_name(night: Night) -> str:
    if not night.results:
        return scorer_name(night.automatic)
    return "hypnod, reviewed" if night.answers else "hypnod"


def scorer_name(automatic: bool) -> str:
    return "Program" if automatic else "Scorer"


def tables(report: Report) -> list[Table]:
    staged = [] if has_only_oxygen(report.night) else [_sleep(report), _stages(report)]
    every = [*staged, *_body(report), *_sensors(report), *_agreement(report)]
    return [table for table in every if table.rows]


def _table(title: str, names: Sequence[str], columns: Mapping[str, Sequence[str]]) -> Table:
    """Columns without a cell are left out."""
    kept = {heading: cells for heading, cells in columns.items() if any(cells)}
    return Table(title, list(kept), list(zip(names, *kept.values(), strict=True)))


def _columns(report: Report, keys: Sequence[str]) -> dict[str, list[str]]:
    """The figures with their ranges, and the scorer's if the scorer has them too."""
    scorer = report.scorer if report.scorer and {*keys} <= report.scorer.figures.keys() else None
    own = stager_name(report.night) if scorer else ""
    columns = {
        own: [value_text(key, report.figures[key]) for key in keys],
        RANGE: [range_text(report.figures[key]) for key in keys],
    }
    if scorer:
        theirs = [value_text(key, scorer.figures[key]) for key in keys]
        columns[f"{scorer_name(scorer.scoring.automatic)}'s"] = theirs
    return columns


def _sleep(report: Report) -> Table:
    keys = list(NAMES)[: list(NAMES).index("stage_min")]
    return _table("Sleep", [capitalised(NAMES[key]) for key in keys], _columns(report, keys))


def _stages(report: Report) -> Table:
    """A stage whose total is unknown shows what was seen of it, so that the rows add up."""
    stages, figures = report.night.stages[report.period.part], report.figures
    names = {f"stage_min.{stage}": name for stage, name in STAGE_NAMES.items()}
    theirs = report.scorer.figures if report.scorer else figures
    for key, name in (
        ("unstaged_sleep_min", "Asleep, stage unknown"),
        ("unscored_min", "No stage"),
    ):
        if figures[key].value or theirs[key].value:
            names[key] = name
    columns = _columns(report, list(names))
    times, shares = next(iter(columns.values())), [""] * len(names)
    for row, stage in enumerate(STAGES):
        if figures[f"stage_min.{stage}"].why_unknown and stage in stages:
            times[row] = f"{stages.count(stage) * EPOCH_MIN:.1f} min seen"
        share = figures.get(f"stage_percent_of_sleep.{stage}")
        if share and share.value is not None:
            shares[row] = f"{share.value:.0f}%"
    own, ranges, *scorers = columns.items()
    return _table(
        "Stages", list(names.values()), dict([own, ranges, ("Of sleep", shares), *scorers])
    )


def _body(report: Report) -> Iterator[Table]:
    figures = report.figures
    keys = [key for key in list(NAMES)[list(NAMES).index(DISTURBED) :] if key in figures]
    # Where sleep is known, the rates in sleep are the ones to read.
    in_sleep = figures.get("desaturations_per_h_of_sleep", Figure(None)).value is not None
    left_out = ["desaturations_per_h", "desaturations_4_per_h"] * in_sleep
    if has_only_oxygen(report.night):
        left_out = [key for key in keys if key.endswith("_of_sleep")]
    keys = [key for key in keys if key not in left_out]

    def name(key: str) -> str:
        remark = figures[key].remark
        return capitalised(NAMES[key]) + (f" ({remark})" if remark else "")

    yield _table("Breathing, oxygen and heart", list(map(name, keys)), _columns(report, keys))
    by_stage = {f"{DISTURBED_BY_STAGE}.{stage}": name for stage, name in STAGE_NAMES.items()}
    known = [key for key in by_stage if figures.get(key, Figure(None)).value is not None]
    if len(known) > 1:
        title = "Disturbed breathing by stage"
        title += f" ({FROM_THE_HEART})" * (figures[known[0]].remark == FROM_THE_HEART)
        yield _table(title, [by_stage[key] for key in known], _columns(report, known))


def _sensors(report: Report) -> Iterator[Table]:
    """The uptime of each sensor that was attached."""
    if signals := report.signals:
        uptime = signals.sensor_uptime_percent.items()
        yield Table("Sensors", ["Working"], [[name, _share(value)] for name, value in uptime])


def _agreement(report: Report) -> Iterator[Table]:
    if not report.scorer:
        return
    agreed = report.scorer.agreement
    rows = [
        ["Epochs staged by both", str(agreed.epochs)],
        ["Same stage", _share(agreed.accuracy_percent)],
        ["Cohen's kappa", "unknown" if agreed.kappa is None else f"{agreed.kappa:.2f}"],
    ]
    yield Table("Agreement", [""], rows)
    scorer = scorer_name(report.scorer.scoring.automatic)
    counts = [[f"{scorer} {s}", *map(str, row.values())] for s, row in agreed.confusion.items()]
    yield Table("Epochs by hypnod's best guess", STAGES, counts)


def _share(value: float | None) -> str:
    return "unknown" if value is None else f"{value:.1f}%"


def text_of(heading: Sequence[str], tables: Sequence[Table], footing: Sequence[str] = ()) -> str:
    lines = list(heading)
    for table in tables:
        rows = [[table.title, *table.columns], *([f"  {row[0]}", *row[1:]] for row in table.rows)]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines.append("")
        for name, *cells in rows:
            aligned = (cell.rjust(width) for cell, width in zip(cells, widths[1:], strict=True))
            lines.append("  ".join([name.ljust(max(widths[0], 33)), *aligned]).rstrip())
    lines += footing
    # Names come from files, so control characters are kept from the terminal.
    return "\n".join("".join(c if c.isprintable() else "?" for c in line) for line in lines)
