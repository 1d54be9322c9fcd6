"""From the DATA that a user names to recordings, their subjects and their scorers' labels."""

import filecmp
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from hypnod.errors import HypnodError
from hypnod.formats import edf
from hypnod.formats.folders import files_under, is_recording, scorings_among, segments_of
from hypnod.formats.recordings import locate, read_header
from hypnod.formats.scorings import NoStagesError, Scoring, read_scoring, wording
from hypnod.terms import Label
from hypnod.training.data.subjects import subject_of

_UNCORRECTED = (
    "hypnod wrote these stages, and no correction shows in them. If a person has checked them, save"
    " only the times and the stages as a table"
)
_PART_REVIEWED = (
    "its review has checked only some epochs, which are the hard ones; only `adapt` allows for that"
)

_Labels = tuple[Label | None, ...]


@dataclass(frozen=True, slots=True)
class ScoredRecording:
    path: Path
    subject: str
    labels: tuple[Label | None, ...]
    """One for each whole epoch of the recording."""
    part_reviewed: bool = False
    """Whether the labels are only those of the epochs that a review checked."""


def find_recordings(data: Sequence[str]) -> list[Path]:
    """Every recording once, in the order given, and by name within a folder."""
    return _recordings(_files(data), data)


def find_scored(
    data: Sequence[str],
    *,
    subject_pattern: str | None = None,
    codes: str | None = None,
    epoch_s: float | None = None,
    column: str | None = None,
    times: str | None = None,
    part_reviewed: bool = False,
    on_note: Callable[[str], object] = lambda _: None,
    on_error: Callable[[HypnodError], object] | None = None,
) -> list[ScoredRecording]:
    """The recordings that have a scoring. Without `on_error`, the first bad file is raised.

    The epochs that a review checks are the hard ones, so a night that was reviewed only in part is
    left out, unless the caller allows for that and asks for it with `part_reviewed`.
    """
    wording.parse_codes(codes)
    read = partial(read_scoring, codes=codes, epoch_s=epoch_s, column=column, times=times)
    files = _files(data)
    paired = scorings_among(files)
    # Among identical copies of a recording, the one that has a scoring beside it is kept.
    recordings = _recordings(dict(sorted(files.items(), key=lambda f: not paired.get(f[0]))), data)
    chosen = [path for path, named in files.items() if named and path not in paired]
    if len(recordings) == 1 and chosen:
        paired[recordings[0]] = chosen
    elif strays := set(chosen).difference(*(paired[path] for path in recordings)):
        raise HypnodError(f"{min(strays)}: neither a recording nor named after one of those given")

    found = []
    for path in recordings:
        subject = subject_of(path, subject_pattern)
        candidates = [file for file in paired[path] if file in chosen] or paired[path]
        try:
            labels, in_part = _labels(path, candidates, chosen, read, on_note)
            if in_part and not part_reviewed:
                on_note(f"{path}: left out: {_PART_REVIEWED}")
            elif labels:
                found.append(ScoredRecording(path, subject, labels, in_part))
            elif files[path]:
                raise HypnodError(f"{path}: found no scoring in it or beside it")
            else:
                on_note(f"{path}: left out, since it has no scoring")
        except HypnodError as error:
            if on_error is None:
                raise
            on_error(error)
    if not found:
        raise HypnodError(f"found no recording with a scoring in {', '.join(data)}")
    return found


def _labels(
    path: Path,
    candidates: Sequence[Path],
    named: Sequence[Path],
    read: Callable[..., Scoring],
    on_note: Callable[[str], object],
) -> tuple[_Labels, bool]:
    """`ScoredRecording`'s `labels` and `part_reviewed`."""
    own = [path] * edf.is_named(path)
    if not candidates and not own:
        return (), False
    recording = read_header(path)
    scorings: dict[Path, Scoring] = {}
    for file in [*candidates, *own]:
        if file is path and any(not (s.automatic or _is_partial(s)) for s in scorings.values()):
            break
        try:
            scoring = read(file, recording_s=recording.duration_s)
        except NoStagesError:
            if file in named:
                raise
            continue
        if not scoring.exported:
            scorings[file] = scoring
        elif file in named:
            raise HypnodError(f"{file}: {_UNCORRECTED}")
        else:
            on_note(f"{file}: left out: {_UNCORRECTED}")
    # A program's stages are used only if there is no scoring by a person.
    scorings = {f: each for f, each in scorings.items() if not each.automatic} or scorings
    # A whole scoring is used before a review of some epochs, and a review before what it corrects.
    scorings = {f: each for f, each in scorings.items() if not _is_partial(each)} or scorings
    started = {s.answers.scoring.name for s in scorings.values() if s.answers and s.answers.scoring}
    scorings = {f: each for f, each in scorings.items() if f.name not in started or each.answers}
    if not scorings:
        return (), False
    versions: dict[_Labels, Path] = {}
    for file, scoring in scorings.items():
        try:
            offset_s = scoring.offset_in(recording.start, recording.duration_s)
        except HypnodError as error:
            raise HypnodError(f"{file}: {error}") from error
        versions.setdefault(scoring.aligned(recording.start, recording.duration_s), file)
        if scoring.offset_s is not None and abs(shift_s := offset_s - scoring.offset_s) >= 1:
            on_note(f"{file}: moved by {shift_s:+g} s, since its clock starts at another time")
        for note in scoring.notes:
            on_note(f"{file}: {note}")
    if len(versions) > 1:
        names = " and ".join(file.name for file in versions.values())
        raise HypnodError(f"{path}: its scorings {names} differ; add the one to use to the command")
    ((labels, file),) = versions.items()
    if (answers := scorings[file].answers) is not None and _is_partial(scorings[file]):
        return answers.by_people(len(labels)), True
    return labels, False


def _is_partial(scoring: Scoring) -> bool:
    """Whether it is a review that has stages which no person gave."""
    if scoring.answers is None:
        return False
    pairs = zip(scoring.labels, scoring.answers.by_people(len(scoring.labels)), strict=True)
    return any(label and not given for label, given in pairs)


def _files(data: Sequence[str]) -> dict[Path, bool]:
    """Every file under `data`, and whether the user named it."""
    files: dict[Path, bool] = {}
    for item in data:
        if item.startswith("physionet:"):
            from hypnod.training.data.physionet import download

            path = download(item.removeprefix("physionet:"))
        else:
            path = Path(item).expanduser().absolute()
        if path.is_dir():
            files |= {file: files.get(file, False) for file in files_under(path)}
        elif locate(path).is_file():
            files[locate(path)] = True
        else:
            raise HypnodError(f"{item}: no such file or folder")
    return files


def _recordings(files: dict[Path, bool], data: Sequence[str]) -> list[Path]:
    found = [path for path in files if is_recording(path)]
    segments = {segment for path in found for segment in segments_of(path)}
    kept = []
    by_size: defaultdict[int, list[Path]] = defaultdict(list)
    for path in found:
        if path in segments and not files[path]:
            continue
        # Two headers may be alike where their samples are in another file.
        apart = {".hea": ".dat", ".vhdr": ".eeg", ".set": ".fdt"}.get(path.suffix, path.suffix)
        samples = path.with_suffix(apart) if path.with_suffix(apart).is_file() else path
        twins = by_size[samples.stat().st_size]
        if not any(filecmp.cmp(samples, twin, shallow=False) for twin in twins):
            twins.append(samples)
            kept.append(path)
    if not kept:
        raise HypnodError(f"found no recording in {', '.join(data)}")
    return kept
