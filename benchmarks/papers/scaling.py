"""Thesis 5.4.2: a step of LAS takes time linear in n, and one of ASG quadratic."""

import time

import numpy as np

from benchmarks.output import panels, table
from benchmarks.papers.search_baselines import Asg
from hypnod.models.multiview.las import Las, SearchSettings

FEATURES = 32
SETTINGS = SearchSettings()
SEARCHES = {
    "LAS": (Las, (1000, 4000, 16_000, 64_000, 250_000, 1_000_000)),
    "ASG": (lambda points: Asg(points @ points.T, SETTINGS), (500, 1000, 2000, 4000)),
}


def step_ms(search):
    times = []
    for step in range(9):
        started = time.process_time()
        search.label(search.query(), step % 2)
        times.append(time.process_time() - started)
    return 1000 * np.median(times)


def run():
    figure, (ax,) = panels(1)
    rng, times = np.random.default_rng(0), {}
    for name, (make, sizes) in SEARCHES.items():
        times[name] = {n: step_ms(make(rng.random((n, FEATURES)))) for n in sizes}
        slope = np.polyfit(np.log(sizes), np.log(list(times[name].values())), 1)[0]
        ax.loglog(sizes, times[name].values(), "o-", label=f"{name}, slope {slope:.2f}")
        print(f"{name}: time grows as n^{slope:.2f}\n")
    sizes = sorted({n for each in times.values() for n in each})
    rows = ([name, *(each.get(n, "") for n in sizes)] for name, each in times.items())
    table(["ms a step, at n =", *(f"{n:,}" for n in sizes)], rows, digits=2)
    ax.set(xlabel="points", ylabel="ms a step")
    ax.legend()
    return figure
