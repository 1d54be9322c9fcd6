import inspect

import hypnod
from hypnod.api import StagedNight
from hypnod.cli import FLAGS, with_flags
from hypnod.errors import option


def test_an_option_reads_as_a_keyword_in_python_and_as_a_flag_in_a_terminal():
    calls = hypnod.stage, hypnod.read_scoring, StagedNight.figures
    keywords = {f"`{name}=`" for call in calls for name in inspect.signature(call).parameters}
    for keyword, flag in (FLAGS | {"codes": "--codes", "times": "--times"}).items():
        assert option(keyword) in keywords
        assert with_flags(option(keyword)) == flag
