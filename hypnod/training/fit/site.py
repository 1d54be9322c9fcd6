"""A site's epochs as a model stages them, a row each."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, fields, replace
from itertools import compress
from pathlib import Path

import numpy as np

from hypnod.config.selection import SelectionSettings
from hypnod.models.model import Model
from hypnod.pipeline.result import Result
from hypnod.pipeline.stager import Stager
from hypnod.sensors.signals import Floats
from hypnod.terms import View
from hypnod.training.data.examples import Example, Ints, Mask, class_numbers
from hypnod.training.evaluation.restaging import restage


@dataclass(frozen=True)
class SiteEpochs:
    codes: dict[View, Floats]
    """NaN where the view was not observed."""
    probabilities: Floats
    """The probabilities without their label noise, as an adaptation takes them."""
    classes: Ints
    """The scorer's class, or −1."""
    subjects: Ints
    recordings: Ints
    reviewed: Mask
    """Whether the row is of a night that was reviewed in part, whose scored rows are hard ones."""

    @property
    def observed(self) -> Mask:
        return np.column_stack([~np.isnan(code[:, 0]) for code in self.codes.values()])

    @property
    def views(self) -> list[tuple[View, ...]]:
        """Those that each row observed."""
        return [tuple(compress(self.codes, row)) for row in self.observed.tolist()]

    @property
    def rows_by_views(self) -> dict[tuple[View, ...], Mask]:
        """For each set of views, the rows that observed just those, in order of their first."""
        observed = self.observed
        numbers = observed @ 2 ** np.arange(len(self.codes))
        firsts = np.sort(np.unique(numbers, return_index=True)[1])
        return {tuple(compress(self.codes, observed[n])): numbers == numbers[n] for n in firsts}

    def __getitem__(self, rows: Mask) -> "SiteEpochs":
        arrays = {field.name: getattr(self, field.name)[rows] for field in fields(self)[1:]}
        return replace(self, codes={v: code[rows] for v, code in self.codes.items()}, **arrays)


def stage_site(
    model: Model,
    examples: Sequence[Example],
    on_done: Callable[[], object] = lambda: None,
    part_reviewed: Collection[Path] = (),
) -> SiteEpochs:
    """Epochs with no usable sensor are left out."""
    stager, names = Stager(model, SelectionSettings()), model.settings.classes
    subjects = sorted({example.subject for example in examples})
    absent = {view: np.full(dim, np.nan) for view, dim in zip(model.views, model.dims, strict=True)}

    def noiseless(result: Result) -> Floats:
        rule = model.calibration_for([*result.codes])
        return rule.without_noise(np.array(result.by_class), model.chain.prior)

    parts = []
    for index, example in enumerate(examples):
        subject, classes = subjects.index(example.subject), class_numbers(example.labels, names)
        rows = [
            np.hstack([index, subject, y, noiseless(r), *(absent | dict(r.codes)).values()])
            for y, r in zip(classes, restage(stager, example), strict=True)
            if r.by_class
        ]
        parts.append(np.reshape(rows, (-1, 3 + len(names) + sum(model.dims))))
        on_done()
    edges = np.cumsum([3, len(names), *model.dims[:-1]])
    facts, probabilities, *codes = np.split(np.concatenate(parts), edges, axis=1)
    recordings, people, classes = facts.T.astype(np.int64)
    by_view = dict(zip(model.views, codes, strict=True))
    reviewed = np.array([example.path in part_reviewed for example in examples])[recordings]
    return SiteEpochs(by_view, probabilities, classes, people, recordings, reviewed)
