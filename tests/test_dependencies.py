"""A new release of another package can break neither the tests nor a plain install."""

import subprocess
import sys
import tomllib
from importlib.metadata import requires
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from hypnod.models.bundle import SHIPPED

ROOT = Path(__file__).parent.parent
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
EXTRAS = PROJECT["optional-dependencies"]


def with_dependencies(lines):
    """The names of these requirements and of all that they pull in on this machine."""
    found, waiting = set(), [(line, "") for line in lines]
    while waiting:
        line, for_extra = waiting.pop()
        wanted = Requirement(line)
        name = canonicalize_name(wanted.name)
        if name == "hypnod" or (wanted.marker and not wanted.marker.evaluate({"extra": for_extra})):
            continue
        for extra in {"", *wanted.extras}:
            if (name, extra) not in found:
                found.add((name, extra))
                waiting += [(each, extra) for each in requires(name) or ()]
    return {name for name, _ in found}


def test_the_lock_pins_every_package_that_the_tests_install():
    lines = (ROOT / "constraints.txt").read_text().splitlines()
    pinned = {Requirement(line).name for line in lines if "==" in line}
    declared = [*PROJECT["dependencies"], *(line for each in EXTRAS.values() for line in each)]
    assert with_dependencies(declared) - pinned == set(), "run `make lock UPGRADE=`"


def test_every_range_of_a_plain_install_has_an_upper_end():
    assert [line for line in PROJECT["dependencies"] if "<" not in line] == []


def test_a_plain_install_leaves_out_what_only_training_needs():
    plain = with_dependencies(PROJECT["dependencies"])
    assert "numpy" in plain
    assert plain.isdisjoint({"torch", "tsfresh", "scikit-learn", "numba"})


def without_the_train_extra(*arguments):
    program = (
        "import sys; sys.modules.update(torch=None, tsfresh=None, sklearn=None);"
        "from hypnod.cli import main; main()"
    )
    command = [sys.executable, "-c", program, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.mark.parametrize("command", ["train", "evaluate", "train-apnoea"])
def test_a_command_that_needs_the_train_extra_says_how_to_get_it(command, tmp_path):
    done = without_the_train_extra(command, tmp_path, "-o", tmp_path / "out")
    assert done.returncode == 1
    assert done.stderr.strip().endswith("pip install '.[train]'")


def test_a_bundle_that_needs_tsfresh_says_so_as_it_is_loaded(tmp_path):
    settings = (SHIPPED / "model.json").read_text()
    assert "mean_abs_change" in settings
    (tmp_path / "model.json").write_text(settings.replace("mean_abs_change", "sample_entropy"))
    (tmp_path / "weights.safetensors").symlink_to(SHIPPED / "weights.safetensors")
    done = without_the_train_extra("evaluate", tmp_path, "--model", tmp_path)
    assert done.stderr.strip().endswith("pip install '.[train]'")
    assert "a model with tsfresh's features" in done.stderr
