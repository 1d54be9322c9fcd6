"""Thesis 2.3.2: four views [BCD], [ACD], [ABD], [ABC], of which any two give the other two."""

from itertools import permutations

import numpy as np

from benchmarks.output import panels, table
from hypnod.models.multiview.morel import Morel, MorelSettings

PART = 3
FITS = {
    "least squares": MorelSettings(group=0, l1=0),
    "L1": MorelSettings(group=0, l1=0.01),
    "group L∞": MorelSettings(group=0.1),
    "group L2, reweighted": MorelSettings(group=0.03, group_norm="l2", reweightings=20),
    "CCA": MorelSettings("cca", group=0, l1=0),
    "CCA, group L∞": MorelSettings("cca", group=0.1),
}
GAINS = {"equal gains": (1, 1, 1, 1), "gains 1, 2, 4, 8": (1, 2, 4, 8)}


def four_views(gains, seed):
    rng = np.random.default_rng(seed)
    parts = rng.normal(size=(2000, 4, PART))
    views = (np.delete(parts, v, axis=1).reshape(2000, -1) for v in range(4))
    return [
        gain * x + 0.02 * rng.normal(size=x.shape) for gain, x in zip(gains, views, strict=True)
    ]


def run():
    figure, axes = panels(4, 2)
    axes, rows = iter(axes), {name: [name] for name in FITS}
    for title, gains in GAINS.items():
        train, test = four_views(gains, 0), four_views(gains, 1)
        for name, settings in FITS.items():
            morel = Morel(settings).fit(train)
            zeroed = sum(not morel.blocks[j][i].any() for i, j in permutations(range(4), 2))
            rows[name] += [morel.errors(test).mean(), zeroed]
            if settings.form == "reconstruction":
                ax = next(axes)
                ax.imshow(np.ma.masked_equal(morel.matrix.T, 0), cmap="coolwarm", vmin=-1, vmax=1)
                ax.set(title=f"{name}\n{title}", xlabel="source view", ylabel="target view")
                for axis in ax.xaxis, ax.yaxis:
                    axis.set_ticks(3 * PART * np.arange(4) + 4, ["BCD", "ACD", "ABD", "ABC"])
                    axis.set_ticks(3 * PART * np.arange(1, 4) - 0.5, minor=True)
                ax.grid(which="minor", color="black")
    columns = [f"{title}: {what}" for title in GAINS for what in ("error", "zero blocks of 12")]
    table(["fit", *columns], rows.values(), digits=4)
    return figure
