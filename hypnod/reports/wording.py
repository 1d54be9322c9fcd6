"""A report's sentences: how the night went, who says so, and what its terms mean."""

import re
from collections.abc import Sequence
from typing import Final

from hypnod.reports.breathing import DISTURBED
from hypnod.reports.figures import Figure, Figures, minutes_text
from hypnod.reports.limits import has_only_oxygen
from hypnod.reports.period import FROM, TO, exact_time
from hypnod.reports.report import Report
from hypnod.reports.tables import RANGE, Table, capitalised, tables, text_of
from hypnod.terms import EPOCH_S

# Each term, the pattern by which a report is known to use it, and its meaning.
_TERMS: Final = (
    (RANGE, RANGE, "the span that should hold the true figure on nine nights in ten"),
    ("Sleep efficiency", "efficiency", "the share of the time in bed that was spent asleep"),
    ("Latency", "latency", "the time taken to fall asleep, or from then to the first REM sleep"),
    ("Wake after sleep onset", "sleep onset", "all time awake after first falling asleep"),
    ("REM sleep", "REM", "sleep with rapid eye movements, in which most dreams occur"),
    ("No stage", "No stage", "time that counts as neither sleep nor wake"),
    ("EEG", "EEG", "the brain's electrical activity, which is what shows the stages of sleep"),
    ("Pause", "[Pp]auses|Disturbed", "breathing all but stops for 10 s or more"),
    (
        "Hypopnoea",
        "Hypopnoeas|Disturbed",
        "breathing is 30% shallower for 10 s, and the oxygen then dips",
    ),
    ("Breathing events", "Breathing events", "pauses and hypopnoeas. They are no diagnosis"),
    (
        "Disturbed breathing",
        "Disturbed",
        "the minutes an hour that seem to hold pauses or hypopnoeas",
    ),
    ("SpO2", "SpO2", "the blood's oxygen level. An oximeter can be about 3 points off"),
    ("Desaturation", "Desaturations", "a dip in SpO2 of 3 points or more"),
    ("Epoch", "Epochs", "30 s of the night"),
    ("Cohen's kappa", "kappa", "agreement on the stages, from 0 (chance) to 1 (complete)"),
)
_BREATHING: Final = {
    "breathing_events_per_h_of_sleep": "breathing paused or was shallow about {:.0f} times an hour",
    "breathing_pauses_per_h_of_sleep": "breathing paused about {:.0f} times an hour",
    "desaturations_per_h_of_sleep": "the oxygen level dipped about {:.0f} times an hour",
    "desaturations_per_h": "the oxygen level dipped about {:.0f} times an hour",
    DISTURBED: "breathing seemed disturbed for about {:.0f} minutes of each hour",
}
_LEAST_AN_HOUR: Final = 2


def opening(report: Report) -> list[str]:
    """Two or three plain sentences: the sleep, the breathing, and what limits them most."""
    sentences = [_sleep(report), _course(report), _limit(report)]
    return [f"{sentence}." for sentence in sentences if sentence]


def other_notes(report: Report) -> list[str]:
    """The notes that the opening sentences have not given."""
    return [note for note in report.notes if note not in report.limits[:1]]


def _sleep(report: Report) -> str:
    period, total = report.period, report.figures["total_sleep_min"]
    length = minutes_text(len(period.epochs) * EPOCH_S / 60)
    in_bed = (period.begins, period.ends) == ("lights off", "lights on")
    within = f"the {length} in bed" if in_bed else f"the {length} that this report covers"
    if has_only_oxygen(report.night):
        return f"An oximeter measured the blood's oxygen level during {within}"
    if total.value is None:
        return f"The signals do not show how much of {within} was sleep"
    if not total.value:
        return f"No sleep was found in {within}"
    text = f"Sleep took up {_about(total)}{minutes_text(total.value)} of {within}"
    if total.range and total.width:
        text += ", and probably between {} and {}".format(*map(minutes_text, total.range))
    return text


def _course(report: Report) -> str:
    figures, clauses = report.figures, []
    latency, awakenings = figures["sleep_latency_min"], figures["awakenings"]
    if latency.value is not None:
        delay = f"began after {_about(latency)}{minutes_text(latency.value)}"
        clauses.append(f"sleep {delay if latency.value else 'was found from the start'}")
    if awakenings.value is not None and figures["total_sleep_min"].value:
        count = f"{_about(awakenings)}{awakenings.value:g} awakenings"
        counts = {0: "no awakening was found", 1: "there was one awakening"}
        clauses.append(counts.get(int(awakenings.value), f"there were {count}"))
    if breathing := _breathing(figures):
        clauses.append(breathing)
    if len(clauses) > 1:
        clauses[-1] = f"and {clauses[-1]}"
    return capitalised(", ".join(clauses))


def _breathing(figures: Figures) -> str | None:
    """A clause on the best figure that shows disturbed breathing.

    There is none for a low figure, since finding nothing does not rule out a disorder.
    """
    for key, clause in _BREATHING.items():
        if (value := figures.get(key, Figure(None)).value or 0) >= _LEAST_AN_HOUR:
            return clause.format(value)
    return None


def _about(figure: Figure) -> str:
    return "about " if figure.width else ""


def _limit(report: Report) -> str:
    if report.limits:
        return report.limits[0]
    if why := report.figures["total_sleep_min"].why_unknown:
        return why
    if checked := checks(report):
        return checked.removesuffix(".")
    if report.night.automatic:
        return "These are a program's estimates, which no person has checked"
    return "These figures are counted from a scorer's stages"


def checks(report: Report) -> str | None:
    """Who checked how much of the night."""
    answers = report.night.answers
    if not answers.reviewers or answers.last_time is None:
        return None
    count, epochs = report.checked_epochs, len(report.period.epochs)
    # Rounding must not turn nearly all into all, or a few into none.
    share = min(max(round(100 * count / epochs), count > 0), 99 + (count == epochs))
    text = f"{' and '.join(answers.reviewers)} checked {count} of the {epochs} epochs ({share}%)"
    if edits := len(answers.event_edits):
        text += f" and made {edits} change{'s' * (edits > 1)} to the breathing events"
    return f"{text}, last on {answers.last_time.astimezone(report.night.zone):%Y-%m-%d}."


def origin(report: Report) -> str:
    """Who gave the stages, and what was read."""
    night = report.night
    if not night.results:
        return f"Stages from {_scoring(night.automatic, night.format)}."
    how = "in hindsight" if night.hindsight else "as at the time"
    source = f"the recording, read as {night.format}" if night.format else f"the night {night.name}"
    text = f"Staged automatically by hypnod, {how}, with the model {night.model}, from {source}."
    if started := night.answers.scoring:
        text += f" The review started from the stages in {started.name}, which replace hypnod's."
    if (checked := checks(report)) and checked not in opening(report):
        text += f" {checked}"
    if scorer := report.scorer:
        text += f" Beside it, {_scoring(scorer.scoring.automatic, scorer.scoring.format)}."
    return text


def _scoring(automatic: bool, file_format: str | None) -> str:
    whose = "a program's automatic scoring" if automatic else "a scorer's file"
    return f"{whose}, read as {file_format}"


def span(report: Report) -> str:
    """Which time the figures cover."""
    night, period = report.night, report.period
    first_s, end_s = period.epochs.start * EPOCH_S, period.epochs.stop * EPOCH_S
    first, end = night.clock(first_s), night.clock(end_s)
    texts = [exact_time(night, first_s), exact_time(night, end_s)]
    if first and end and night.dated:
        texts[0] = f"{first:%a %Y-%m-%d} {texts[0]}"
        texts[1] = f"{end:%a %Y-%m-%d} {texts[1]}" if end.date() != first.date() else texts[1]
        if first.utcoffset() != end.utcoffset():
            texts[0] += f" {first:%Z}"
        if first.utcoffset() != end.utcoffset() or (night.start and night.start.tzinfo):
            texts[1] += f" {end:%Z}"
    begins, ends = ("chosen" if by in (FROM, TO) else by for by in (period.begins, period.ends))
    return f"From {texts[0]} ({begins}) to {texts[1]} ({ends})"


def terms(sentences: Sequence[str], shown: Sequence[Table]) -> dict[str, str]:
    """The meaning of each term that these sentences and tables use."""
    headings = (text for t in shown for text in (t.title, *t.columns, *(r[0] for r in t.rows)))
    used = "\n".join([*sentences, *headings])
    return {term: meaning for term, pattern, meaning in _TERMS if re.search(pattern, used)}


def as_text(report: Report) -> str:
    sentences, notes, shown = opening(report), other_notes(report), tables(report)
    heading = [report.night.title, span(report), "", *sentences]
    if notes:
        heading += ["", *(f"note: {note}" for note in notes)]
    meanings = terms([*sentences, *notes], shown).items()
    glossary = [f"  {term}: {meaning}." for term, meaning in meanings]
    return text_of(heading, shown, ["", "Terms", *glossary, "", origin(report)])
