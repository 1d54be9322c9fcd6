import time

import pytest
from typer.testing import CliRunner

import hypnod.cli.report
import hypnod.cli.score  # noqa: F401
from hypnod.cli import app


@pytest.fixture(autouse=True)
def berlin():
    """Central European time, by its rule, so that no time zone database is needed."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
        time.tzset()
        yield
    time.tzset()


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Run a command in this process, in an empty folder, and return what it printed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("STATE_DIRECTORY", raising=False)

    def run(*arguments):
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    return run
