import csv
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from hypnod.models.bundle import SHIPPED
from hypnod.reports.outputs import names_apart
from hypnod.terms import GROUPS, STAGES
from tests.support.cluster import cluster
from tests.support.eeg import eeg_channel
from tests.support.processes import HYPNOD
from tests.support.recordings import write_edf

COLUMNS = (
    "onset_s,duration_s,stage,confidence,reliable,p_W,p_N1,p_N2,p_N3,p_R,eeg,ecg,resp,"
    "label,asleep,eog,heart_rate_bpm,breath_rate_per_min,spo2_percent,p_apnoea,"
    "breathing_rhythm,heart_rhythm"
)


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def night(name, seed=0, seconds=90, unit="uV"):
    return write_edf(Path(name), eeg_channel("EEG", seconds, seed, unit=unit))


def outputs(folder):
    return {path.name: path.read_text() for path in Path(folder).glob("*.csv")}


def test_a_short_recording_gives_a_row_for_each_whole_epoch(run):
    eeg = eeg_channel("C4-M1", 100, flat_s=(30, 60))
    code, out, errors = run("score", write_edf(Path("a.edf"), eeg))
    assert (code, errors) == (0, [])
    header, first, flat, last = out.splitlines()
    assert header == COLUMNS
    assert flat == "30,30,,,false,,,,,,missing,missing,missing,,,,,,,,,"
    for onset_s, row in zip(("0", "60"), csv.DictReader([header, first, last]), strict=True):
        shares = [float(value) for name, value in row.items() if name[2:] in STAGES]
        assert (row["onset_s"], row["eeg"], row["ecg"]) == (onset_s, "observed", "imputed")
        assert sum(shares) == pytest.approx(1, abs=1e-3)
        assert float(row["confidence"]) == float(row[f"p_{row['stage']}"])
        assert (row["stage"] == "W") == (float(row["asleep"]) < 0.5)
        assert row["stage"] in GROUPS[row["label"]]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("short.edf", "too short to stage: it lasts 29 s"),
        ("absent.edf", "absent.edf: no such file"),
        (".", "add -o DIR"),
        ("a.edf short.edf", "add -o DIR"),
        ("a.edf --use ecg,resp", "no usable signal (ecg, "),
        ("a.edf --use emg", "--use 'emg'"),
        ("a.edf --sensor EEG", "write it as NAME="),
        ("a.edf --sensor EEG=emg", "must be eeg, "),
        ("a.edf --sensor EEG=eeg --sensor EEG=ecg", "both eeg and ecg"),
        ("a.edf --unit EEG=mmHg", "must be V, mV, uV or nV"),
        ("a.edf --model .", "not a model bundle"),
        ("a.edf -o short.edf", "short.edf is not a folder"),
    ],
)
def test_bad_input_gets_one_line(run, arguments, cause):
    night("a.edf")
    night("short.edf", seconds=29)
    code, out, (line,) = run("score", *arguments.split())
    assert (code, out) == (1, "")
    assert cause in line


@pytest.mark.parametrize(("unit", "scale"), [("mV", 1), ("V", 1), ("uV", 1e-3), ("uV", 1e-6)])
def test_an_implausible_unit_is_named_and_the_setting_fixes_it(run, unit, scale):
    path = write_edf(Path("a.edf"), eeg_channel("EEG", 90, unit=unit, scale=scale))
    (line,) = run("score", path).errors
    assert f"EEG has an amplitude that is implausible in {unit}" in line
    assert "--unit 'EEG=UNIT'" in line
    true_unit = {1: "uV", 1e-3: "mV", 1e-6: "V"}[scale]
    _, out, errors = run("score", path, "--unit", f"EEG={true_unit}")
    assert (out.count("observed"), errors) == (3, [])


def test_a_file_cut_short_is_staged_and_says_so_each_time(run):
    path = night("a.edf")
    path.write_bytes(path.read_bytes()[:-1001])
    for _ in range(2):
        code, _, (line,) = run("score", path, "-o", "out")
        assert (code, outputs("out")["a.csv"].count("observed")) == (0, 2)
        assert "cut short" in line


def test_a_bad_file_is_reported_and_the_rest_are_done_under_names_of_their_own(run):
    paths = [night("x/night.edf", 1), night("y/night.edf", 2), night("z.edf", 3)]
    Path("bad.edf").write_text("not a recording")
    code, _, (line,) = run("score", "bad.edf", *paths, "./z.edf", "-o", "out")
    assert code == 1
    assert "bad.edf" in line
    alone = [run("score", path).out for path in paths]
    assert outputs("out") == dict(zip(["x_night.csv", "y_night.csv", "z.csv"], alone, strict=True))
    assert len(set(alone)) == 3


@pytest.mark.parametrize(
    ("paths", "names"),
    [
        ("a.edf a.bdf b.edf", "a.edf a.bdf b"),
        ("s/1/n.edf s/2/n.hea", "1_n 2_n"),
        ("x/a.edf y/a.edf x_a.edf", "x_a_1 y_a x_a_2"),
        ("A.edf a.edf", "A.edf_1 a.edf_2"),
    ],
)
def test_outputs_are_named_apart(paths, names):
    assert names_apart([Path(path) for path in paths.split()]) == names.split()


def test_an_output_is_reused_only_for_the_same_file_model_and_options(run):
    def reused(*options):
        code, out, _ = run("score", "a.edf", "-o", "out", *options)
        assert code == 0
        assert outputs("out")["a.csv"] == run("score", "a.edf", *options).out
        return "already done" in out

    path = night("a.edf")
    assert [reused(), reused()] == [False, True]

    before = path.stat()
    night("a.edf", seed=1)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert not reused()

    Path("out/a.csv").write_text("onset_s,dur")
    assert not reused()

    shutil.copytree(SHIPPED, "other")
    with Path("other/model.json").open("a") as file:
        file.write("\n")
    for options in (
        "--model other",
        "--hindsight",
        "--use eeg",
        "--unit EEG=mV",
        "--sensor EEG=eeg",
    ):
        assert [reused(*options.split()), reused()] == [False, False]


def test_a_later_run_overwrites_neither_another_recordings_stages_nor_a_users_file(run):
    run("score", night("x/a.edf"), "-o", "out")
    Path("out/b.csv").write_text("epoch,stage\n1,W\n")
    before = outputs("out")
    code, _, errors = run("score", night("y/a.edf", 1), night("b.edf"), "-o", "out")
    assert (code, outputs("out")) == (1, before)
    assert "holds the stages of" in errors[0]
    assert "b.csv holds something else" in errors[1]


@pytest.fixture
def cohort(run):
    paths = [night(f"n{seed}.edf", seed, seconds=600) for seed in range(6)]
    assert run("score", *paths, "-o", "serial").code == 0
    return paths


def test_processes_give_the_serial_results_and_a_killed_run_resumes(run, cohort):
    command = [*HYPNOD, "score", *cohort, "-o", "out", "--jobs", "2"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline()
        process.kill()
    done = outputs("out")
    assert done
    assert run("score", *cohort, "-o", "out").out.count("already done") == len(done)
    assert outputs("out") == outputs("serial")


def test_a_cluster_that_loses_a_worker_gives_the_serial_results(cohort, tmp_path):
    with cluster(tmp_path, workers=2) as (address, processes):
        command = [*HYPNOD, "score", *cohort, "-o", "out", "--scheduler", address]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
            assert process.stdout.readline()
            processes[1].kill()
            process.communicate()
    assert process.returncode == 0
    assert outputs("out") == outputs("serial")
