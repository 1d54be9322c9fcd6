"""What a user gets from `pip install`, in a new environment outside the checkout.

    python -m benchmarks.install                    the last commit, from a wheel and from a git URL
    python -m benchmarks.install --against COMMIT   that commit too

It needs a package index. It prints each size, and fails unless the demo runs without torch, `train`
says how to get it, and every dependency has a wheel for 64-bit ARM.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.commits import CHECKOUT
from benchmarks.output import table
from tests.support.processes import free_port

URL = f"git+{CHECKOUT.as_uri()}"
ARM = [f"--platform=manylinux{tag}_aarch64" for tag in ("2014", "_2_26", "_2_27", "_2_28")]


def run(folder, *command, status=0):
    done = subprocess.run(list(map(str, command)), cwd=folder, capture_output=True, text=True)
    if done.returncode != status:
        raise SystemExit(f"{command} ended with {done.returncode}:\n{done.stdout}{done.stderr}")
    return done.stdout + done.stderr


def install(folder, requirement):
    """Returns the environment's size in GB."""
    run(folder.parent, sys.executable, "-m", "venv", folder)
    run(folder, folder / "bin/pip", "install", requirement)
    return sum(path.lstat().st_size for path in folder.rglob("*")) / 1e9


def try_out(folder):
    hypnod = folder / "bin/hypnod"
    assert not list(folder.glob("lib/*/site-packages/torch"))
    ports = "--port", free_port(), "--http-port", free_port()
    assert "N2" in run(folder, hypnod, "demo", "--no-browser", "--speed", 3000, *ports)
    assert "[train]" in run(folder, hypnod, "train", ".", "-o", "model", status=1)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--against", metavar="COMMIT", help="also install this commit")
    commit = parser.parse_args().against
    with tempfile.TemporaryDirectory() as name:
        scratch, pip = Path(name), (sys.executable, "-m", "pip")
        run(scratch, *pip, "wheel", "--no-deps", URL)
        (wheel,) = scratch.glob("*.whl")
        sizes = {"now": install(scratch / "now", wheel)}
        try_out(scratch / "now")
        run(scratch, scratch / "now/bin/pip", "install", "--force-reinstall", "--no-deps", URL)
        try_out(scratch / "now")
        run(scratch, *pip, "download", "--only-binary=:all:", *ARM, "-d", "arm", wheel)
        if commit:
            sizes[commit] = install(scratch / "other", f"{URL}@{commit}")
    table(("version", "installed GB"), sizes.items(), digits=2)
    print("The demo runs without torch, and every dependency has a wheel for aarch64.")


if __name__ == "__main__":
    main()
