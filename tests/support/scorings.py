"""Small scorings and recordings, written as other programs write them."""

import zlib
from datetime import datetime

import edfio
import numpy as np

START = datetime(2026, 3, 1, 23)
_CONCEPTS = {0: "Wake", 5: "REM sleep", 6: "Movement", 9: "Unscored"}


def write_edf(path, marks=(), signal_s=0, start=START):
    """Annotations as (onset, duration, text), beside `signal_s` of noise of its own."""
    noise = np.random.default_rng(zlib.crc32(str(path).encode())).normal(0, 20, 100 * signal_s)
    signals = (
        [edfio.EdfSignal(noise, 100, label="EEG C4-M1", physical_dimension="uV")]
        if signal_s
        else []
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    edfio.Edf(
        signals,
        recording=edfio.Recording(startdate=start.date()),
        starttime=start.time(),
        annotations=[edfio.EdfAnnotation(*mark) for mark in marks],
    ).write(path)
    return path


def nsrr_xml(codes):
    def event(kind, concept, start_s, duration_s, more=""):
        return (
            f"<ScoredEvent><EventType>{kind}</EventType><EventConcept>{concept}</EventConcept>"
            f"<Start>{start_s:.1f}</Start><Duration>{duration_s:.1f}</Duration>{more}</ScoredEvent>"
        )

    clock = "<ClockTime>00.00.00 23.00.00</ClockTime>"
    events = [
        event("", "Recording Start Time", 0, 30 * len(codes), clock),
        event("Respiratory|Respiratory", "Hypopnea|Hypopnea", 30, 30),
        *(
            event(
                "Stages|Stages", f"{_CONCEPTS.get(code, f'Stage {code} sleep')}|{code}", 30 * n, 30
            )
            for n, code in enumerate(codes)
        ),
    ]
    return (
        '<?xml version="1.0" encoding="UTF-8"?><PSGAnnotation><EpochLength>30</EpochLength>'
        f"<ScoredEvents>{''.join(events)}</ScoredEvents></PSGAnnotation>"
    )


def profusion_xml(codes, epoch_s=30):
    stages = "".join(f"<SleepStage>{code}</SleepStage>" for code in codes)
    return (
        f"<CMPStudyConfig><EpochLength>{epoch_s}</EpochLength><ScoredEvents><ScoredEvent>"
        "<Name>Arousal (ASDA)</Name><Start>31.2</Start><Duration>4</Duration></ScoredEvent>"
        f"</ScoredEvents><SleepStages>{stages}</SleepStages></CMPStudyConfig>"
    )
