import sys
from typing import NamedTuple

import pytest

from hypnod.cli import main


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
