"""From the NIGHT that a user names, and the options for staging it, to the night itself."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hypnod.cli import options
from hypnod.errors import HypnodError

if TYPE_CHECKING:
    from hypnod.reports.night import Night
    from hypnod.reports.staging import Staging

NightsArgument = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[NIGHT]...",
        show_default=False,
        help="A recording to stage, or a stored night: its id, BED for that bed's last, or"
        " BED/2026-03-01 for the one that began then. `hypnod night list` shows them.",
    ),
]
LiveOption = Annotated[
    bool, typer.Option("--live", help="Take the stages as they were published, without hindsight.")
]


@dataclass(frozen=True, slots=True, kw_only=True)
class StagingOptions:
    """The options that say how to stage a recording, not yet parsed."""

    use: options.UseOption = None
    model: options.ModelOption = None
    sensor: options.SensorOption = None
    unit: options.UnitOption = None

    @property
    def need_a_recording(self) -> bool:
        return bool(self.model or self.sensor or self.unit or self.use)

    def staging(self, *, hindsight: bool) -> "Staging":
        from hypnod.models.bundle import load_model
        from hypnod.reports.staging import Staging

        return Staging(
            use=options.parse_use(self.use),
            sensors=options.parse_sensors(self.sensor),
            units=options.parse_units(self.unit),
            model_folder=self.model and self.model.absolute(),
            model_id=load_model(self.model).id,
            hindsight=hindsight,
        )


@dataclass(frozen=True, slots=True, kw_only=True)
class NightOptions(StagingOptions):
    """The options that say how to stage a recording or where to find a stored night."""

    config: options.StoreConfigOption = None
    state_dir: options.StateDirOption = None

    def store(self, name: str | None) -> Path:
        folder = options.state_dir_of(self.config, self.state_dir)
        if name and not folder.is_dir():
            raise HypnodError(
                f"{name}: no such file, and no store in {folder}; see -c and --state-dir"
            )
        return folder

    def night(self, names: Sequence[str], *, hindsight: bool, join: bool = False) -> "Night":
        """One night: a recording, several files with `join`, or else a stored night."""
        from hypnod.formats.folders import is_recording
        from hypnod.formats.recordings import locate

        names = expanded(names) if join else names
        if len(names) > 1 and not join:
            raise HypnodError("name one night, or add --join if these files are one night")
        paths = [locate(Path(name)) for name in names]
        if not (join and paths) and not any(path.is_file() for path in paths):
            return self._stored(names[0] if names else None, hindsight=hindsight)
        for path in paths:
            if path.is_file() and not is_recording(path):
                raise HypnodError(
                    f"{path}: not a recording; name a scoring with --scoring, or a configuration"
                    " with -c"
                )
        from hypnod.api import stage

        sensors, units = options.parse_sensors(self.sensor), options.parse_units(self.unit)
        use = options.parse_use(self.use)
        return stage(
            paths, use=use, model=self.model, hindsight=hindsight, sensors=sensors, units=units
        ).night

    def _stored(self, name: str | None, *, hindsight: bool) -> "Night":
        from hypnod.reports.stored import of_store

        if self.need_a_recording:
            absent = f"{name}: no such file, and " if name else ""
            raise HypnodError(
                f"{absent}--use, --model, --sensor and --unit need a recording to stage"
            )
        return of_store(self.store(name), name, hindsight=hindsight)

    def is_folder(self, name: str) -> bool:
        """Whether the name means a folder of recordings.

        A bed takes precedence over a folder of the same name, such as one that holds its reports.
        """
        from hypnod.store.nights import open_store

        if not Path(name).is_dir():
            return False
        try:
            with open_store(options.state_dir_of(self.config, self.state_dir)) as store:
                return not store.nights(name)
        except HypnodError:
            return True


def expanded(names: Sequence[str | Path]) -> list[str]:
    """The names, with each folder's recordings in its place."""
    from hypnod.formats.folders import recordings_under

    each = (recordings_under(Path(name)) if Path(name).is_dir() else [name] for name in names)
    return [str(path) for paths in each for path in paths]
