import argparse
import importlib
import time
from pathlib import Path

from threadpoolctl import threadpool_limits

EXPERIMENTS = ("morel", "rmae", "digits", "sleep", "search", "scaling", "cmv_med")

parser = argparse.ArgumentParser(
    prog="python -m benchmarks.papers",
    description="Reproduce the papers' claims: print each one's tables and save its plot.",
)
parser.add_argument("names", nargs="*", metavar="EXPERIMENT", help=", ".join(EXPERIMENTS))
parser.add_argument("-o", "--output", type=Path, default=Path("docs/images"), help="plots' folder")
arguments = parser.parse_args()
if unknown := set(arguments.names) - set(EXPERIMENTS):
    parser.error(f"no experiment {', '.join(unknown)}; choose from {', '.join(EXPERIMENTS)}")
arguments.output.mkdir(parents=True, exist_ok=True)

for name in arguments.names or EXPERIMENTS:
    experiment = importlib.import_module(f"benchmarks.papers.{name}")
    print(f"## {name}\n")
    started = time.process_time()
    # The order of a sum, and so the result, depends on the number of threads.
    with threadpool_limits(1):
        figure = experiment.run()
    if figure is not None:
        figure.savefig(arguments.output / f"papers-{name.replace('_', '-')}.png", dpi=80)
    print(f"{time.process_time() - started:.0f} s of CPU\n", flush=True)
