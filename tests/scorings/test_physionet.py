import hashlib
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest

from hypnod.errors import HypnodError
from hypnod.sources.simulated import HYPNOGRAM
from hypnod.training.data import physionet
from hypnod.training.data.datasets import find_scored
from tests.support.scorings import write_edf
from tests.support.sleepers import simulated
from tests.support.wfdb_files import write_annotations, write_eeg


class Mirror(BaseHTTPRequestHandler):
    def do_GET(self):
        name = self.path.removeprefix(self.server.folder)
        self.server.requests.append(name)
        content = self.server.files.get(name)
        if content is None:
            self.send_error(404)
            return
        if name == self.server.stalls_at:
            self.rfile.read()
            return
        self.send_response(200)
        if self.server.says_length:
            self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content[:100] if name == self.server.breaks_at else content)

    def log_message(self, *_):
        pass


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    folder = tmp_path / "served"
    folder.mkdir()
    for seed, name in enumerate(("slp01a", "slp03")):
        signal = np.random.default_rng(seed).normal(0, 0.02, (15000, 1))
        write_eeg(folder / name, signal, 250)
        samples = np.array([1, 7500])
        write_annotations(folder / f"{name}.st", samples, notes=["W", "2 OA"])
        write_annotations(folder / f"{name}.ecg", samples, symbols=["N"] * 2)
    files = {path.name: path.read_bytes() for path in folder.iterdir()}
    files["RECORDS"] = b"slp01a\nslp03\n"
    sums = (f"{hashlib.sha256(content).hexdigest()} {name}\n" for name, content in files.items())
    files["SHA256SUMS.txt"] = "".join(sums).encode()
    with HTTPServer(("127.0.0.1", 0), Mirror) as server:
        server.files, server.requests, server.breaks_at, server.says_length = files, [], None, True
        server.stalls_at, server.folder = None, "/files/slpdb/1.0.0/"
        monkeypatch.setenv("HYPNOD_PHYSIONET_URL", f"http://127.0.0.1:{server.server_port}/files/")
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def download():
    return {scored.subject: scored.labels for scored in find_scored(["physionet:slpdb"])}


BOTH = {"slp01": ("W", "N2"), "slp03": ("W", "N2")}


def test_the_database_is_downloaded_once_with_progress(mirror, capsys):
    assert download() == BOTH
    shown = capsys.readouterr()
    assert "100%" in shown.err
    assert not shown.out
    mirror.requests.clear()
    assert download() == BOTH
    assert not mirror.requests


@pytest.mark.parametrize("evidence", ["length", "checksum"])
def test_an_interrupted_download_is_not_kept_and_resumes(mirror, tmp_path, evidence):
    mirror.breaks_at = "slp03.dat"
    if evidence == "length":
        del mirror.files["SHA256SUMS.txt"]
    else:
        mirror.says_length = False
    with pytest.raises(HypnodError, match="download of physionet:slpdb stopped"):
        download()
    assert not list((tmp_path / "cache").rglob("slp03*"))
    mirror.breaks_at = None
    mirror.requests.clear()
    assert download() == BOTH
    assert not [name for name in mirror.requests if name.startswith("slp01a")]


def test_a_server_that_falls_silent_is_given_up(mirror, monkeypatch):
    monkeypatch.setattr(physionet, "STALLED_S", 0.5)
    mirror.stalls_at = "SHA256SUMS.txt"
    with pytest.raises(HypnodError, match=r"download of physionet:slpdb stopped.*timed out"):
        download()


def test_the_command_trains_on_the_download(mirror, run, tmp_path):
    folder = tmp_path / "served"
    for seed, name in enumerate(("slp01a", "slp03")):
        epochs = simulated(seed)[::6]
        eeg = [w for epoch in epochs for w in epoch.windows if w.sensor.kind == "eeg"]
        rate_hz = eeg[0].sensor.rate_hz
        signal = np.concatenate([window.samples for window in eeg])[:, None] / 1000
        write_eeg(folder / name, signal, rate_hz)
        notes = [HYPNOGRAM[epoch.number].removeprefix("N") for epoch in epochs]
        samples = np.maximum(np.arange(len(notes)) * int(30 * rate_hz), 1)
        write_annotations(folder / f"{name}.st", samples, notes=notes)
    mirror.files |= {path.name: path.read_bytes() for path in folder.iterdir()}
    del mirror.files["SHA256SUMS.txt"]
    code, out, errors = run("train", "physionet:slpdb", "-o", tmp_path / "m", "--effort", 0.02)
    assert code == 0
    assert out.endswith("for the views eeg.\n")
    assert any("recordings: 2, subjects: 2" in line for line in errors)


def test_a_record_list_cannot_name_a_path(mirror):
    del mirror.files["SHA256SUMS.txt"]
    mirror.files["RECORDS"] = b"../slp01a\n"
    with pytest.raises(HypnodError, match="not a list of record names"):
        download()


def test_another_database_is_refused(mirror):
    with pytest.raises(HypnodError, match="only physionet:slpdb"):
        find_scored(["physionet:mitdb"])
    assert not mirror.requests


def serve(mirror, scratch, folder, files, records):
    """`files` maps each name to its text, to annotations, or to None for two minutes of EEG."""
    mirror.folder, mirror.files = f"/files/{folder}/", {"RECORDS": "\n".join(records).encode()}
    for name, content in files.items():
        if isinstance(content, str):
            mirror.files[name] = content.encode()
        else:
            path = write_edf(scratch / name, content or (), 0 if content else 120)
            mirror.files[name] = path.read_bytes()
    sums = (f"{hashlib.sha256(each).hexdigest()} {name}\n" for name, each in mirror.files.items())
    mirror.files["SHA256SUMS.txt"] = "".join(sums).encode()


def annotations(*stages):
    return [(30 * n, 30, f"Sleep stage {stage}") for n, stage in enumerate(stages)]


SLEEP_EDF = ["sleep-cassette/SC4001E", "sleep-cassette/SC4002E", "sleep-telemetry/ST7011J"]
CAP = "Sleep Stage\tTime [hh:mm:ss]\tEvent\tDuration[s]\n" + "".join(
    f"W\t23.0{n // 2}.{n % 2 * 3}0\tSLEEP-{x}\t30\n"
    for n, x in enumerate(["S0", "S2", "S4", "REM"])
)


@pytest.mark.parametrize(
    ("folder", "records", "others", "subjects"),
    [
        (
            "sleep-edfx/1.0.0",
            [f"{stem}0-PSG.edf" for stem in SLEEP_EDF],
            {
                f"{s}{x}-Hypnogram.edf": annotations(*"W24R")
                for s, x in zip(SLEEP_EDF, "CHP", strict=True)
            },
            ["sc400", "sc400", "st701"],
        ),
        (
            "ucddb/1.0.0",
            ["ucddb002.rec", "ucddb002_lifecard.edf", "ucddb003.rec"],
            {"ucddb002_stage.txt": "0\n3\n5\n1\n", "ucddb003_stage.txt": "0\r\n3\r\n5\r\n1\r\n"},
            ["ucddb002", "ucddb003"],
        ),
        (
            "hmc-sleep-staging/1.1",
            ["recordings/SN001.edf", "recordings/SN002.edf"],
            {
                f"recordings/SN00{n}_sleepscoring.edf": annotations("W", "N2", "N3", "R")
                for n in (1, 2)
            },
            ["sn001", "sn002"],
        ),
        (
            "capslpdb/1.0.0",
            ["brux1.edf", "n1.edf", "n10.edf", "narco1.edf", "nfle1.edf", "nfle2.edf"],
            {f"{name}.txt": CAP for name in ("brux1", "n1", "n10", "narco1", "nfle1", "nfle2")},
            ["brux1", "n1", "n10", "narco1", "nfle1", "nfle2"],
        ),
    ],
)
def test_each_database_has_its_own_subjects_and_codes(
    mirror, tmp_path, folder, records, others, subjects
):
    serve(mirror, tmp_path, folder, {**dict.fromkeys(records), **others}, records)
    found = find_scored([f"physionet:{folder.partition('/')[0]}"], codes="aasm")
    deep = "N3" if "hmc" in folder else "N4"
    assert [(each.subject, each.labels) for each in found] == [
        (s, ("W", "N2", deep, "R")) for s in subjects
    ]
    assert not [name for name in mirror.requests if "lifecard" in name]
