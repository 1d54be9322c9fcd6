import os

# Two test workers and their daemons share the cores, so none may start a pool of its own.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import signal
import sys
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import settings

from hypnod.cli import main
from tests.support.broker import Mosquitto

# A shell's background job ignores Ctrl-C, and the programs that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile("quick", derandomize=True, max_examples=30, deadline=None, database=None)
settings.load_profile("quick")


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail the run if any test is skipped")


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if session.config.getoption("--no-skips") and reporter and reporter.stats.get("skipped"):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


@pytest.fixture(scope="session")
def data():
    """The folder of real recordings."""
    default = Path(__file__).resolve().parents[2] / "shared" / "data"
    folder = Path(os.environ.get("HYPNOD_DATA", default))
    if not folder.is_dir():
        pytest.skip("needs the real recordings in ../shared/data or HYPNOD_DATA")
    return folder


@pytest.fixture
def mosquitto(tmp_path):
    """A running broker on a free loopback port."""
    with Mosquitto(tmp_path / "mosquitto") as broker:
        yield broker


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


class Run(NamedTuple):
    code: int
    out: str
    errors: list[str]


@pytest.fixture
def run(capsys, monkeypatch):
    """The command line in this process, which saves importing torch for each call."""

    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["hypnod", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        out, errors = capsys.readouterr()
        return Run(ended.value.code, out, errors.splitlines())

    return call
