"""The clock rules give what the last release gave: the same samples, closed at the same times."""

import json
from pathlib import Path

from tests.timeline.scenarios import SEEDS, summary


def test_mixed_faults_give_the_released_results():
    golden = json.loads(Path(__file__).with_name("golden.json").read_text())
    assert {seed: summary(seed) for seed in SEEDS} == dict(enumerate(golden))
