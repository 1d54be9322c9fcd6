"""tsfresh's calculators, called directly: `extract_features` costs far more than they do."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np

from hypnod.errors import HypnodError
from hypnod.extras import import_extra
from hypnod.models.features import batched
from hypnod.sensors.kinds import FEATURES
from hypnod.sensors.signals import Floats
from hypnod.terms import View

Choices = list[dict[str, Any]]


@dataclass(frozen=True)
class Calculator:
    function: str
    parameters: dict[str, Any] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return "__".join([self.function, *(f"{k}_{v}" for k, v in self.parameters.items())])


# The rounded cost of one call on an EEG window, in microseconds. The costs are fixed here and not
# timed during training, so that the selection does not depend on the machine or its load.
COST_US = {
    "autocorrelation": 70,
    "c3": 20,
    "cid_ce": 25,
    "mean_abs_change": 20,
    "mean_n_absolute_max": 40,
    "number_crossing_m": 10,
    "ratio_beyond_r_sigma": 40,
    "time_reversal_asymmetry_statistic": 25,
    "absolute_maximum": 10,
    "count_above_mean": 15,
}


def candidates(view: View) -> tuple[Calculator, ...]:
    """The cheap calculators that training may select for a view.

    They do not depend on the signal's polarity, unless the view's waveform has a fixed polarity.
    """
    lags = FEATURES[view].lags
    shared = (
        Calculator("mean_abs_change"),
        Calculator("absolute_maximum"),
        Calculator("cid_ce", {"normalize": True}),
        *(Calculator("ratio_beyond_r_sigma", {"r": r}) for r in (0.5, 2)),
        *(Calculator("autocorrelation", {"lag": lag}) for lag in lags),
    )
    if FEATURES[view].signed:
        return (
            *shared,
            Calculator("count_above_mean"),
            Calculator("c3", {"lag": 2}),
            Calculator("time_reversal_asymmetry_statistic", {"lag": 2}),
        )
    return (
        *shared,
        Calculator("number_crossing_m", {"m": 0}),
        Calculator("mean_n_absolute_max", {"number_of_maxima": 7}),
    )


@cache
def wide_set() -> tuple[Calculator, ...]:
    """tsfresh's efficient set, without the one calculator that needs time stamps."""
    from tsfresh.feature_extraction import EfficientFCParameters

    return tuple(
        Calculator(function, parameters)
        for function, choices in EfficientFCParameters().items()
        if function != "linear_trend_timewise"
        for parameters in choices or [{}]
    )


@cache
def look_up(function: str) -> Callable[[Floats, Choices], Any]:
    """The calculator of this name, as a function of a stack of waveforms and sets of parameters.

    Its result has a row for each set of parameters and a column for each waveform. A calculator
    that is not in `batched` imports tsfresh, which takes seconds.
    """
    if batch := batched.CALCULATORS.get(function):
        return lambda stack, choices: [batch(stack, **each) for each in choices]
    calculators = import_extra(
        "tsfresh.feature_extraction.feature_calculators", "train", "a model with tsfresh's features"
    )
    found: Any = getattr(calculators, function, None)
    # A bundle names the function, so nothing but a calculator may be reached from here.
    if not hasattr(found, "fctype"):
        raise HypnodError(f"the model needs {function!r}, which is not a tsfresh calculator")

    def calculate(stack: Floats, choices: Choices) -> Any:
        with warnings.catch_warnings(action="ignore"):
            if found.fctype == "combiner":
                return np.transpose([_combined(found, x, choices) for x in stack])
            return [[found(x, **each) for x in stack] for each in choices]

    return calculate


def measure(waveforms: Sequence[Floats], calculators: Sequence[Calculator]) -> Floats:
    """A row for each waveform and a column for each calculator, with NaN where it is undefined."""
    stack = np.array(waveforms)
    values = np.empty((len(stack), len(calculators)))
    columns_of: dict[str, list[int]] = {}
    for column, calculator in enumerate(calculators):
        columns_of.setdefault(calculator.function, []).append(column)
    with np.errstate(all="ignore"):
        for name, columns in columns_of.items():
            found = look_up(name)(stack, [calculators[c].parameters for c in columns])
            for column, each in zip(columns, found, strict=True):
                values[:, column] = each
    return values


def _combined(function: Callable[..., Any], x: Floats, choices: Choices) -> list[float]:
    """Call a tsfresh combiner, which takes all the sets of parameters at once.

    It returns its values in their order, but may omit those that it cannot compute. The rest cannot
    then be matched to their parameters, so all are NaN.
    """
    answers = [value for _, value in function(x, param=choices)]
    return answers if len(answers) == len(choices) else [np.nan] * len(choices)
