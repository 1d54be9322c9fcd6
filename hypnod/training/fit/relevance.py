"""Choosing the tsfresh calculators that are worth their cost in live staging."""

import warnings

import numpy as np

from hypnod.models.features import FeatureSet, generic
from hypnod.sensors.signals import Floats
from hypnod.training.data.examples import Ints

BUDGET_US = 50
_MOST_ROWS = 5000


def select_calculators(offered: FeatureSet, features: Floats, classes: Ints) -> FeatureSet:
    """Those that pass tsfresh's relevance tests, best first, until the cost budget is spent.

    Most repeat a physiological feature, so the tests are run on what those do not explain.
    """
    import pandas as pd
    from tsfresh.feature_selection.relevance import calculate_relevance_table

    step = -(-len(classes) // _MOST_ROWS)
    features, classes = np.nan_to_num(features[::step]), classes[::step]
    if len(np.unique(classes)) < 2:
        return FeatureSet(offered.view, True, ())
    end = len(offered.names) - offered.course_samples
    own, extra, _ = np.split(features, [end - len(offered.calculators), end], axis=1)
    own = np.column_stack([own, np.ones(len(own))])
    unexplained = extra - own @ np.linalg.lstsq(own, extra)[0]
    by_name = {calculator.name: calculator for calculator in offered.calculators}
    with warnings.catch_warnings(action="ignore"):
        table = calculate_relevance_table(
            pd.DataFrame(unexplained, columns=list(by_name)),
            pd.Series(classes),
            ml_task="classification",
            n_jobs=0,
        )
    chosen, left_us = [], BUDGET_US
    for name in table[table.relevant].sort_values("p_value", kind="stable").index:
        if (cost_us := generic.COST_US[by_name[name].function]) <= left_us:
            chosen.append(by_name[name])
            left_us -= cost_us
    return FeatureSet(offered.view, True, tuple(chosen))
