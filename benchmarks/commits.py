"""This checkout, and another commit to compare it with under the same libraries."""

import shutil
import subprocess
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]


def unpack(commit, folder):
    archive = folder.with_suffix(".tar")
    subprocess.run(["git", "archive", "-o", archive, commit], cwd=CHECKOUT, check=True)
    shutil.unpack_archive(archive, folder)
    return folder
