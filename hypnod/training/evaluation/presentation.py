"""An evaluation as tables, JSON and plots."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from rich import box
from rich.table import Table
from rich.text import Text

from hypnod.models.bundle import write_bundle
from hypnod.training.evaluation.evaluate import Evaluation, Row
from hypnod.training.evaluation.metrics import Estimate


def as_json(evaluation: Evaluation) -> str:
    document = {
        "method": evaluation.method,
        "classes": evaluation.classes,
        "folds": evaluation.folds,
        "subjects_seen_in_training": evaluation.seen_subjects,
        "results": [
            {"data": row.data, "views": row.views, "method": row.method, **asdict(row.scores)}
            for row in evaluation.rows
        ],
    }
    return json.dumps(document, indent=1, allow_nan=False)


def _by_data(evaluation: Evaluation) -> dict[str, list[Row]]:
    groups: dict[str, list[Row]] = {}
    for row in evaluation.rows:
        if row.scores.epochs:
            groups.setdefault(row.data, []).append(row)
    return groups


def _number(figure: Estimate, interval: bool = False) -> str:
    if figure.value is None:
        return "–"
    if interval and figure.low is not None:
        return f"{figure.value:.3f} ({figure.low:.2f} to {figure.high:.2f})"
    return f"{figure.value:.3f}"


def _table(title: str, *headings: str) -> Table:
    return Table(*headings, title=Text(title), title_justify="left", box=box.MARKDOWN)


def tables(evaluation: Evaluation) -> Iterator[Table]:
    agreement = {
        "hindsight_kappa": "κ in hindsight",
        "accuracy": "accuracy",
        "macro_f1": "macro-F1",
        **{f"f1_{name}": f"F1 {name}" for name in evaluation.classes},
        "four_stage_kappa": "four-stage κ",
        "wake_sleep_kappa": "wake/sleep κ",
    }
    honesty = {
        "calibration_error": "calibration error",
        "label_accuracy": "label right",
        "unsure_share": "unsure",
        "reliable_share": "reliable",
        "reliable_accuracy": "accuracy if reliable",
        "reliable_accuracy_lowest": "in the worst subject",
    }
    for data, rows in _by_data(evaluation).items():
        own = [row for row in rows if row.method == evaluation.method]
        counts = "subjects", "epochs", "no stage", "κ (95% interval)"
        first = _table(f"{data}: agreement with the scorer", "views", *counts, *agreement.values())
        second = _table(f"{data}: what is claimed", "views", *honesty.values(), "false wakings")
        for row in own:
            scores, figures = row.scores, row.scores.figures
            numbers = map(str, (scores.subjects, scores.epochs, scores.unstaged_epochs))
            cells = _number(figures["kappa"], True), *(_number(figures[name]) for name in agreement)
            first.add_row(row.views, *numbers, *cells)
            cells = *(_number(figures[name]) for name in honesty), str(scores.false_wakings)
            second.add_row(row.views, *cells)
        yield from (first, second)
        if len(own) < len(rows):
            table = _table(f"{data}: κ by method", "method", *(row.views for row in own))
            kappas = {(row.method, row.views): row.scores.figures["kappa"].value for row in rows}
            for method in dict.fromkeys(row.method for row in rows):
                values = (kappas.get((method, row.views)) for row in own)
                table.add_row(method, *("–" if each is None else f"{each:.3f}" for each in values))
            yield table


def write_evaluation(evaluation: Evaluation, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "evaluation.json").write_text(as_json(evaluation), encoding="utf-8")
    for fold, files in enumerate(evaluation.fold_bundles, 1):
        write_bundle(files, folder / f"fold-{fold}")
    for data, rows in _by_data(evaluation).items():
        own = [row for row in rows if row.method == evaluation.method]
        own = [row for row in own if 2 * row.scores.subjects > own[0].scores.subjects]
        picture = Figure(figsize=(11, 8), layout="constrained")
        picture.suptitle(data, parse_math=False)
        axes = picture.subplot_mosaic("kk\ncr")
        _plot_kappas(axes["k"], rows, [row.views for row in own])
        _plot_confusion(axes["c"], own[0], evaluation.classes)
        _plot_reliability(axes["r"], own)
        picture.savefig(folder / f"{data}.png", dpi=90)


def _plot_kappas(axes: Axes, rows: list[Row], scenarios: list[str]) -> None:
    methods = [
        m for m in dict.fromkeys(row.method for row in rows) if "γ" not in m or m.endswith("= 0")
    ]
    for place, (method, marker) in enumerate(zip(methods, "osD^v", strict=False)):
        found = [
            (r, r.scores.figures["kappa"])
            for r in rows
            if r.method == method and r.views in scenarios
        ]
        x = [
            scenarios.index(row.views) + (place - (len(methods) - 1) / 2) * 0.13 for row, _ in found
        ]
        value, low, high = np.array([(k.value, k.low, k.high) for _, k in found], dtype=float).T
        axes.vlines(x, low, high, color=f"C{place}", linewidth=1)
        axes.plot(x, value, marker, color=f"C{place}", label=method)
    axes.set_xticks(range(len(scenarios)), scenarios)
    axes.set(ylabel="κ, with its 95% interval over subjects", xlim=(-0.5, len(scenarios) - 0.5))
    axes.axhline(0, color="0.6", linewidth=0.8)
    axes.legend(ncols=len(methods), loc="lower center", bbox_to_anchor=(0.5, 1), frameon=False)


def _plot_confusion(axes: Axes, row: Row, classes: tuple[str, ...]) -> None:
    counts = np.array(row.scores.confusion)
    shares = counts / np.maximum(1, counts.sum(1, keepdims=True))
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    for (down, across), count in np.ndenumerate(counts):
        colour = "white" if shares[down, across] > 0.5 else "black"
        axes.text(across, down, str(count), ha="center", va="center", color=colour)
    axes.set_xticks(range(len(classes)), classes)
    axes.set_yticks(range(len(classes)), classes)
    axes.set(xlabel=f"model, from {row.views}", ylabel="scorer")


def _plot_reliability(axes: Axes, rows: list[Row]) -> None:
    axes.plot([0.2, 1], [0.2, 1], color="0.6", linewidth=0.8)
    for row in rows:
        epochs, confidence, accuracy = np.array(row.scores.reliability).T
        axes.plot(confidence[epochs >= 20], accuracy[epochs >= 20], ".-", label=row.views)
    axes.set(xlabel="confidence (bins of 20 epochs or more)", ylabel="accuracy")
    axes.legend(fontsize="small", frameon=False)
