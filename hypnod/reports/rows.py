"""Results as lines of CSV."""

from collections.abc import Iterable

from hypnod.messages import StageMessage
from hypnod.pipeline.result import Result
from hypnod.sensors.kinds import KINDS, USUAL_VIEWS, VIEWS
from hypnod.terms import EPOCH_S, STAGES

_OPTIONAL = [view for view in VIEWS if KINDS[view].optional]
_VITALS = ["heart_rate_bpm", "breath_rate_per_min", "spo2_percent"]

# Programs may count columns, so new ones go at the end.
FIRST_COLUMNS = [
    *["onset_s", "duration_s", "stage", "confidence", "reliable"],
    *(f"p_{stage}" for stage in STAGES),
    *USUAL_VIEWS,
]
LATER_COLUMNS = ["label", "asleep", *_OPTIONAL, *_VITALS, "p_apnoea"]
RHYTHM_COLUMNS = ["breathing_rhythm", "heart_rhythm"]
COLUMNS = FIRST_COLUMNS + LATER_COLUMNS + RHYTHM_COLUMNS
HEADER = ",".join(COLUMNS)


def cells_of(result: Result | StageMessage) -> dict[str, str]:
    """By column. What is not known is an empty cell."""
    probabilities = result.probabilities or {}
    shares = {
        "confidence": result.confidence,
        **{f"p_{stage}": probabilities.get(stage) for stage in STAGES},
        "asleep": result.asleep,
        "p_apnoea": result.p_apnoea,
    }
    if result.stage == "W" and result.asleep is not None:
        # Rounding must not carry it over the line that decides the stage.
        shares["asleep"] = 0.4999 if 0.4999 < result.asleep < 0.5 else result.asleep
    return {
        "onset_s": str(result.epoch * EPOCH_S),
        "duration_s": str(EPOCH_S),
        "stage": result.stage or "",
        "reliable": "true" if result.reliable else "false",
        "label": result.label or "",
        **{name: _number(share, 4) for name, share in shares.items()},
        **{name: _number(getattr(result.vitals, name), 1) for name in _VITALS},
        **{name: getattr(result, name) or "" for name in RHYTHM_COLUMNS},
        **{view: result.views.get(view, "") for view in VIEWS},
    }


def _number(value: float | None, digits: int) -> str:
    return "" if value is None else f"{value:.{digits}f}"


def gap_cells(epoch: int) -> dict[str, str]:
    """For an epoch of which nothing was stored."""
    return cells_of(
        Result(epoch, None, None, False, None, None, dict.fromkeys(USUAL_VIEWS, "missing"), {}, ())
    )


def as_table(results: Iterable[Result | StageMessage]) -> str:
    lines = (",".join(cells[name] for name in COLUMNS) for cells in map(cells_of, results))
    return "\n".join([HEADER, *lines, ""])
