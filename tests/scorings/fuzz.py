"""Feed the readers damaged and oversized scorings under a cap on CPU time and memory.

For a longer run than the tests': python -m tests.scorings.fuzz ROUNDS SEED
"""

import random
import resource
import sys
import tempfile
import warnings
from pathlib import Path

import psutil

from hypnod.errors import HypnodError
from hypnod.formats.scorings import read_scoring
from hypnod.reports.report import report_on
from hypnod.reports.sources import of_scoring
from hypnod.reports.wording import as_text
from tests.scorings.test_named import FILES
from tests.scorings.test_tables import SPELLINGS
from tests.support.scorings import START, nsrr_xml, profusion_xml, write_edf
from tests.support.wfdb_files import write_annotations

CPU_S_EACH = 10
MEMORY_MB = 400
TOKENS = [
    *b'0 4 [ ] { null * e - , ; . : " # < > & + 1e99 -30 nan 99999999 23:59:60'.split(),
    *b"999:00:00 +19:59 Z 0001-01-01".split(),
    *b"9999-12-31 31/02/2024 1709334000 45352.5 onset stage end epoch date time duration".split(),
    *(
        b" ",
        b"\t",
        b"\n",
        b"\r",
        b"\0",
        b"\xff",
        b"\x14",
        b"\xec",
        b"\xfc",
        b"Lights on",
        "²٣".encode(),
    ),
]


def samples(folder):
    marks = [(0, 60, "Sleep stage W"), (5, None, "Lights off"), (60, 30, "Sleep stage 2")]
    write_annotations(folder / "a.st", [1, 7500, 22500], notes=["W", "2 OA", "R"], rate_hz=250)
    dated = "time,end,stage\n2024-03-01T23:59:30+01:00,2024-03-02T00:00:00+01:00,W\n"
    both = "onset_s,stage,start\n0,W,2024-03-01 23:59:30\n30,R,2024-03-02 00:00:00\n"
    rdann = '[16:13:00.000 24/04/1989]        0     "    0    0    0\tSleep_stage_W duration: 60\n'
    return [
        *((".txt", text.encode()) for text in [*SPELLINGS.values(), dated, both, rdann * 2]),
        *((Path(name).suffix, text.encode()) for name, (text, _) in [*FILES.items()] * 2),
        *[(".xml", xml([0, 2, 5]).encode()) for xml in (nsrr_xml, profusion_xml)] * 3,
        *[(".st", (folder / "a.st").read_bytes())] * 4,
        *[(".edf", write_edf(folder / "a.edf", marks).read_bytes())] * 6,
    ]


def damaged(content, rng):
    content = bytearray(content)
    for _ in range(rng.randint(1, 4)):
        at, other = rng.randrange(len(content) + 1), rng.randrange(len(content) + 1)
        new = rng.choice([*[rng.choice(TOKENS)] * 4, b"", rng.randbytes(1), content[other:][:30]])
        content[at : at + rng.choice([0, 1, len(new), len(new)])] = new
    return content[: rng.choice([None] * 9 + [rng.randrange(len(content) + 1)])]


def oversized(folder):
    megabytes = 7 * 2**20
    edf = write_edf(folder / "a.edf", [(0, 30, "Sleep stage W")]).read_bytes()
    yield ".txt", b"W\n" * (megabytes // 2)
    yield ".txt", b"W\n\n" * 60_000
    yield ".txt", b"W," * (megabytes // 2)
    yield ".txt", b"W" + b"\r" * 190_000 + b"W"
    yield ".txt", b"onset,stage\n" + b"1" * megabytes + b",W\n"
    yield ".txt", b"onset,stage\n" + (b"1:" * 39 + b",W\n") * 2000
    yield ".txt", b"-\n" * 190 + b"- " * 2000 + b"\nonset,stage\n00:00:01,W\n"
    yield ".txt", b"W\n" * 5 * 2**20
    yield ".json", b"[" * megabytes
    yield ".json", b"[" + b"0," * (megabytes // 2) + b"0]"
    yield ".hyp", b"time_base 1e-9\nepoch_list\n" + b"0 " * (megabytes // 2)
    yield ".vis", b"0\n1 0\n999999999999 e\n"
    yield ".txt", b"0\n1 0" + b"1" * megabytes
    yield ".txt", (b"a," * 20_000 + b"\n") * 150
    yield ".xml", b"<a>" * (megabytes // 3)
    yield ".xml", b"<a>" + b"<b/>" * (megabytes // 4) + b"</a>"
    yield ".xml", b"<a><EpochLength>1e30</EpochLength><SleepStage>0</SleepStage></a>"
    yield ".edf", edf[:236] + b"99999999" + edf[244:]
    yield ".edf", edf[:252] + b"9999" + edf[256:]
    yield ".edf", edf[:472] + b"99999999" + edf[480:]
    yield ".st", b"\x01\x58" * (megabytes // 2) + b"\0\0"
    yield ".st", b"\x01\x58" * 1_000_000 + b"\0\0"


def main(rounds, seed):
    rng = random.Random(seed)
    memory = psutil.Process().memory_info().vms + MEMORY_MB * 2**20
    resource.setrlimit(resource.RLIMIT_AS, (memory, memory))
    read = 0
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        whole = samples(folder)
        warnings.simplefilter("error")
        broken = (
            (suffix, damaged(content, rng)) for suffix, content in rng.choices(whole, k=rounds)
        )
        for cases in (oversized(folder), broken):
            for suffix, content in cases:
                used_s = sum(resource.getrusage(resource.RUSAGE_SELF)[:2])
                resource.setrlimit(resource.RLIMIT_CPU, (int(used_s) + CPU_S_EACH, -1))
                (path := folder / f"case{suffix}").write_bytes(content)
                try:
                    scoring = read_scoring(path)
                    read += 1
                    as_text(report_on(of_scoring(scoring, "case")))
                    scoring.aligned(START, 600)
                except HypnodError:
                    pass
                except Exception as error:
                    error.add_note(f"on {suffix} {bytes(content[:700])!r}")
                    raise
    print(read)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
