"""One table of what users wait for: the CPU time on one thread, and the peak memory.

    python -m benchmarks.cost                    everything
    python -m benchmarks.cost stage page         only these parts
    python -m benchmarks.cost --against c2a34fe  with that commit's figures beside them

Each kind of work is timed on a small input, and on about ten times the usual one.
"""

import argparse
import sys
import tempfile
from functools import cache
from pathlib import Path

from benchmarks.commits import CHECKOUT, unpack
from benchmarks.cost.inputs import BED, one_record, recording, study
from benchmarks.cost.tree import Tree
from benchmarks.output import table

EEG = ("eeg",)
SIZES_H = 1, 80
RUNS = 3


def start(tree, folder):
    yield "`hypnod --help`", "", tree.command("--help")


@cache
def yasa_on(path, runs):
    return Tree(CHECKOUT, path.parent).call("yasa", path, runs)


def stage(tree, folder):
    for hours, rate_hz in (1, 250), (8, 100), (8, 250):
        path, what = recording(folder, hours, EEG, rate_hz), f"{hours} h of EEG at {rate_hz} Hz"
        yasa = yasa_on(path, RUNS)
        yield "YASA", what, yasa
        yield "`hypnod.stage`", what, tree.call("stage", path, RUNS), yasa
        yield "the same, in hindsight", what, tree.call("hindsight", path, RUNS), yasa
    # YASA would take 8 GB of memory for this one.
    path, what = recording(folder, 80, EEG), "80 h of EEG at 250 Hz"
    yield "`hypnod.stage`, in hindsight", what, tree.call("hindsight", path, 1)


def push(tree, folder):
    for hours in SIZES_H:
        path = recording(folder, hours, EEG, 100)
        yield "`Monitor.push`, a second at a time", f"{hours} h of EEG", tree.call("push", path, 1)


def score(tree, folder):
    for hours in SIZES_H:
        yield "`score`", f"{hours} h", tree.command("score", recording(folder, hours))
    yield "`score`", "one data record of 250 MB", tree.command("score", one_record(folder, 250))


def inspect(tree, folder):
    for hours in SIZES_H:
        yield "`inspect`", f"{hours} h", tree.command("inspect", recording(folder, hours))


def report(tree, folder):
    """The second run finds the hindsight that the first has left in the store."""
    for nights, hours in (1, 1), (1, 168), (3, 8), (30, 8):
        state_dir, _ = tree.store(nights, hours)
        last = ["--last", str(nights)] if nights > 1 else []
        work = f"`{' '.join(['report', *last])}`"
        what = f"stored nights of {hours} h" if last else f"{hours} h, stored"
        arguments = "report", BED, *last, "--state-dir", state_dir, "-o", "report.html"
        yield work, what, tree.command(*arguments)
        if nights * hours > 24:
            yield "the same again", what, tree.command(*arguments)


def export(tree, folder):
    for hours in SIZES_H:
        state_dir, _ = tree.store(1, hours)
        arguments = "--state-dir", state_dir, "-o", "stages.csv", "-o", "stages.edf"
        yield (
            "`export` to CSV and EDF+",
            f"{hours} h, stored",
            tree.command("export", BED, *arguments),
        )


def page(tree, folder):
    files = {
        "the page's first report": "report.html",
        "the page's report": "report.html",
        "the page's CSV": "stages.csv",
    }
    for hours in 8, 80:
        for work, cost in zip(files, tree.page(hours, files.values()), strict=True):
            yield work, f"{hours} h, stored", cost


def nights_table(tree, folder):
    for nights in 2, 10:
        cost = tree.command("report", study(folder, nights), "--table", "study.csv")
        yield "`report --table`", f"{nights} nights of EEG", cost


def review(tree, folder):
    for hours in SIZES_H:
        path = recording(folder, hours, EEG, 100)
        yield "`review`, until it is open", f"{hours} h of EEG", tree.review(path)


def adapt(tree, folder):
    for nights in 2, 20:
        cost = tree.command("adapt", "--scored", study(folder, nights), "-o", "model")
        yield "`adapt`", f"{nights} scored nights of EEG", cost


PARTS = {
    "start": start,
    "stage": stage,
    "push": push,
    "score": score,
    "inspect": inspect,
    "report": report,
    "export": export,
    "page": page,
    "table": nights_table,
    "review": review,
    "adapt": adapt,
}


def rows_of(part, ours, theirs, folder):
    earlier = []
    if theirs:
        try:
            earlier = [row[2] for row in part(theirs, folder)]
        except RuntimeError as error:
            # An older commit may not have the command.
            print(f"The other commit cannot run {part.__name__}: {error}", file=sys.stderr)
    for number, (work, what, cost, *yasa) in enumerate(part(ours, folder)):
        row = [work, what, cost.cpu_s, round(cost.peak_mb)]
        row.append(f"{yasa[0].cpu_s / cost.cpu_s:.1f}" if yasa else "")
        if earlier:
            other = earlier[number]
            row += [other.cpu_s, round(other.peak_mb), f"{other.cpu_s / cost.cpu_s:.1f}"]
        elif theirs:
            row += ["", "", ""]
        yield row


def main():
    formatter = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=formatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--against", metavar="COMMIT")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"there is no part {min(unknown)!r}; the parts are {', '.join(PARTS)}")
    header = ["work", "input", "CPU, s", "peak MB", "times YASA's speed"]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        ours, theirs = Tree(CHECKOUT, folder), None
        if commit := arguments.against:
            theirs = Tree(unpack(commit, folder / "other"), folder)
            header += [f"{commit}: CPU, s", "peak MB", "times its speed"]
        parts = [PARTS[name] for name in arguments.parts or PARTS]
        table(header, (row for part in parts for row in rows_of(part, ours, theirs, folder)), 2)


if __name__ == "__main__":
    main()
