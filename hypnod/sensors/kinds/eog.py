"""The electrooculogram: an EEG lead beside the eye, with the same series and features."""

from functools import partial

from hypnod.sensors.kind import ELECTRODE, Kind, Labels
from hypnod.sensors.kinds import eeg
from hypnod.sensors.waveform_check import WaveformCheck

KIND = Kind(
    name="eog",
    title="EOG",
    order=20,
    view="eog",
    unit="uV",
    labels=Labels(
        (
            r"\w*eog\w*|(?:cs)?[lr]oc\d?|eo?[12](?:[am][12])?|eo[lr]|pg[12]"
            r"|(?:left|right|[lr])?eyes?|augen?|oeil|ojos?",
        ),
        beside=rf"{ELECTRODE}|hori\w*|vert\w*|li|links|re|rechts|gauche|droite?",
        unless=r"track\w*|gaze|pupil\w*|blinks?|open|closed",
    ),
    min_rate_hz=50,
    # A saccade is a step, and eye movements are larger than any rhythm of the brain.
    check=WaveformCheck(
        partial(eeg.judge, limits=eeg.LeadLimits(largest_uv=500, pop_uv=150, steepest=3.9))
    ),
    features=eeg.KIND.features,
    optional=True,
    shows_stages=True,
    device="EOG lead",
    finest_scale=40,
    edf_type="EOG",
    full_scale=3276.7,
)
