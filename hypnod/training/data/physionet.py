"""Fetch a PhysioNet database into the user's cache."""

import hashlib
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import requests
from rich.console import Console
from rich.progress import track

from hypnod.atomic import replacing, write_atomically
from hypnod.errors import HypnodError
from hypnod.formats.text import decode
from hypnod.training.data.caching import cache_folder

STALLED_S = 60
_URL = "https://physionet.org/files/"
_MAX_LIST_BYTES = 2**22
_WANTED = ".files"


@dataclass(frozen=True, slots=True)
class Database:
    version: str
    record: str
    """Matches the lines of RECORDS that are nights. Its group is what their files begin with."""
    endings: tuple[str, ...]
    """Those of a night's files. The recording is last, so that it is never found unscored."""


DATABASES = {
    "slpdb": Database("1.0.0", r"(\w+)", (".dat", ".st", ".ecg", ".hea")),
    # A hypnogram's name has its scorer's letter, so only the list of checksums tells it.
    "sleep-edfx": Database(
        "1.0.0", r"((?:[\w-]+/)?S[CT]\d{4}\w)0-PSG\.edf", ("?-Hypnogram.edf", "0-PSG.edf")
    ),
    # The Holter's ECG, in a file of its own, starts at another time and is not scored.
    "ucddb": Database("1.0.0", r"(ucddb\d+)(?:\.rec)?", ("_stage.txt", ".rec")),
    "hmc-sleep-staging": Database(
        "1.1", r"((?:\w+/)?SN\d+)(?:\.edf)?", ("_sleepscoring.edf", ".edf")
    ),
    "capslpdb": Database("1.0.0", r"([a-z]+\d+)(?:\.edf)?", (".txt", ".edf")),
}


def download(name: str) -> Path:
    """The folder that holds the database's nights and scorings. Only missing files are fetched."""
    if name not in DATABASES:
        known = ", ".join(f"physionet:{each}" for each in DATABASES)
        raise HypnodError(f"cannot download physionet:{name}, only {known}")
    database = DATABASES[name]
    folder = cache_folder(f"{name}-{database.version}")
    if (folder / _WANTED).is_file() and not _missing(
        folder, (folder / _WANTED).read_text().split()
    ):
        return folder
    mirror = os.environ.get("HYPNOD_PHYSIONET_URL") or _URL
    try:
        with requests.Session() as session:
            _fetch_missing(
                session, f"{mirror.rstrip('/')}/{name}/{database.version}", database, folder
            )
    except OSError as error:
        raise HypnodError(
            f"the download of physionet:{name} stopped, and goes on from there if you run"
            f" this again: {error}"
        ) from error
    return folder


def _missing(folder: Path, names: list[str]) -> list[str]:
    return [name for name in names if not (folder / name).is_file()]


def _fetch_missing(session: requests.Session, url: str, database: Database, folder: Path) -> None:
    def chunks(name: str, *, optional: bool = False) -> Iterator[bytes]:
        with session.get(f"{url}/{name}", stream=True, timeout=STALLED_S) as response:
            if not (optional and response.status_code == 404):
                response.raise_for_status()
                yield from response.iter_content(2**20)

    def listing(name: str, *, optional: bool = False) -> str:
        content = b""
        for chunk in chunks(name, optional=optional):
            if len(content := content + chunk) > _MAX_LIST_BYTES:
                raise OSError(f"{name} is larger than any list of files")
        return decode(content)

    # A mirror may hold the records alone.
    sums = re.findall(r"(\w{64}) +\*?(\S+)", listing("SHA256SUMS.txt", optional=True))
    checksums = {name: digest for digest, name in sums}
    records = listing("RECORDS").split()
    names = list(_files(database, records, [*checksums, *records]))
    console = Console(stderr=True)
    for name in track(_missing(folder, names), f"Downloading {folder.name}", console=console):
        (folder / name).parent.mkdir(exist_ok=True)
        with replacing(folder / name) as file:
            digest = hashlib.sha256()
            for chunk in chunks(name):
                digest.update(chunk)
                file.write(chunk)
            if checksums.get(name, digest.hexdigest()) != digest.hexdigest():
                raise OSError(f"{name} does not match its checksum")
    write_atomically(folder / _WANTED, "\n".join(names).encode())


def _files(database: Database, records: list[str], listed: list[str]) -> Iterator[str]:
    stems = [found[1] for record in records if (found := re.fullmatch(database.record, record))]
    if not stems:
        raise HypnodError("the database's RECORDS file is not a list of record names")
    for name in (stem + ending for stem in dict.fromkeys(stems) for ending in database.endings):
        pattern = re.escape(name).replace(r"\?", r"\w")
        fitting = (
            [each for each in listed if re.fullmatch(pattern, each)] if "?" in name else [name]
        )
        if not fitting:
            raise HypnodError(f"the server's SHA256SUMS.txt names no file like {name}")
        yield fitting[0]
