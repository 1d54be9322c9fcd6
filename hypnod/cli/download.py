"""`hypnod download`, which the daemon runs in a separate process for the ward page."""

from pathlib import Path

from hypnod.cli import app
from hypnod.cli.report import export, report


@app.command(hidden=True)
def download(state_dir: Path, night: str, file: Path) -> None:
    """Write a stored night's report or export, in the format of the file's suffix."""
    command = report if file.suffix in (".html", ".png") else export
    command([night], output=[file], state_dir=state_dir)
