"""An amplifier that BrainFlow drives: OpenBCI, Muse and others."""

import asyncio
import time
import warnings
from contextlib import suppress
from difflib import get_close_matches
from typing import Any, Final

from hypnod.config.sources import BrainflowSettings
from hypnod.errors import HypnodError
from hypnod.extras import import_extra
from hypnod.formats.recordings.reader import Channel
from hypnod.sources.amplifier import ASK_FOR_LABELS, PULL_EVERY_S, Amplifier, check_numbers
from hypnod.sources.extras import no_native_library
from hypnod.sources.source import Deliveries, Reconnecting, Wiring

# BrainFlow does not report a board that is switched off or out of range: the samples just stop.
_SILENCE_S: Final = 10.0
_BUFFER_S: Final = 300
# BrainFlow's names for its lists of rows.
_POTENTIALS: Final = ("eeg", "ecg", "eog", "emg")
# BrainFlow does not state units, so they go by the start of a board's name. The default is µV.
_IN_VOLTS: Final = ("ant_neuro",)
_IN_COUNTS: Final = ("shimmer",)
_FREE_INPUTS: Final = ("pieeg", "neuropawn")


class Brainflow(Reconnecting):
    def __init__(self, settings: BrainflowSettings, wiring: Wiring) -> None:
        self._settings, self._wiring = settings, wiring

    def identity(self) -> str:
        return self._settings.model_dump_json()

    def check(self) -> list[str]:
        return self._amplifier(*self._board()).notes

    async def connection(self) -> Deliveries:
        board, description = await asyncio.to_thread(self._board)
        amplifier, error_type = self._amplifier(board, description), _library().BrainFlowError
        inputs, scale = list(_inputs(description)), self._settings.uv_per_count or 1
        try:
            await asyncio.to_thread(board.prepare_session)
            buffer = _BUFFER_S * description["sampling_rate"]
            await asyncio.to_thread(board.start_stream, buffer)
            heard_s = time.monotonic()
            while time.monotonic() - heard_s < _SILENCE_S:
                await asyncio.sleep(PULL_EVERY_S)
                # BrainFlow has one lock for all boards, and holds it while another board connects.
                rows = await asyncio.to_thread(board.get_board_data)
                stamps_s = rows[description["timestamp_channel"]]
                for delivery in amplifier.deliveries(rows[inputs] * scale, stamps_s):
                    yield delivery
                    heard_s = time.monotonic()
        except error_type as error:
            raise HypnodError(f"BrainFlow: {error}") from None
        finally:
            with suppress(error_type):
                await asyncio.to_thread(board.release_session)
        raise HypnodError(f"the board has sent nothing for {_SILENCE_S:g} s")

    def _board(self) -> tuple[Any, dict[str, Any]]:
        """The board, not yet connected, and the layout of its data."""
        library = _library()
        params = library.BrainFlowInputParams()
        for key, text in self._settings.params.items():
            if key not in vars(params):
                raise HypnodError(f"BrainFlow has no {key!r}; params are {', '.join(vars(params))}")
            if isinstance(getattr(params, key), str):
                setattr(params, key, text)
            elif key == "master_board":
                params.master_board = _board_id(text)
            elif text.isdecimal():
                setattr(params, key, int(text))
            else:
                raise HypnodError(f"BrainFlow's {key} should be a whole number")
        try:
            board = library.BoardShim(_board_id(self._settings.board), params)
            return board, library.BoardShim.get_board_descr(board.get_board_id())
        except library.BrainFlowError as error:
            raise HypnodError(f"BrainFlow: {error}") from None

    def _amplifier(self, board: Any, description: dict[str, Any]) -> Amplifier:
        name = _library().BoardIds(board.get_board_id()).name.lower()
        inputs, labels = _inputs(description), self._settings.channels
        if not inputs:
            raise HypnodError("BrainFlow gives no EEG, EOG, ECG or EMG input of this board")
        check_numbers(labels, len(inputs), "board")
        if not labels and _has_free_inputs(name, inputs):
            raise HypnodError(
                f"anything may be plugged into this board's {len(inputs)} inputs: {ASK_FOR_LABELS}"
            )
        if name.startswith(_IN_COUNTS) and not self._settings.uv_per_count:
            raise HypnodError(
                "this board gives its converter's counts, whose size depends on its gain: "
                "set `uv_per_count` in the source"
            )
        own = dict(enumerate(description.get("eeg_names", "").split(","), 1))
        unit = "V" if name.startswith(_IN_VOLTS) and not self._settings.uv_per_count else "uV"
        rate_hz = description["sampling_rate"]
        channels = [
            Channel(
                labels.get(n, f"input {n}") if labels else own.get(n) or f"{uses[0].upper()} {n}",
                unit,
                rate_hz,
            )
            for n, uses in enumerate(inputs.values(), 1)
        ]
        return Amplifier(channels, rate_hz, self._wiring, labels)


def _inputs(description: dict[str, Any]) -> dict[int, list[str]]:
    """The rows that hold potentials, in the order of their numbers, and what each may carry."""
    inputs: dict[int, list[str]] = {}
    for use in _POTENTIALS:
        for row in description.get(f"{use}_channels", ()):
            inputs.setdefault(row, []).append(use)
    return inputs


def _has_free_inputs(name: str, inputs: dict[int, list[str]]) -> bool:
    if name.startswith("synthetic"):
        return False
    shared = any(len(uses) > 1 for uses in inputs.values())
    return shared or name.startswith(_FREE_INPUTS) or all(u == ["emg"] for u in inputs.values())


def _library() -> Any:
    library: Any = import_extra("brainflow.board_shim", "brainflow", "a BrainFlow board")
    try:
        # The first call loads the native library. On Python 3.11 that takes pkg_resources.
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            library.BoardShim.disable_board_logger()
    except ImportError:
        advice = "in hypnod's checkout, pip install '.[brainflow]'"
        raise HypnodError(f"BrainFlow on Python 3.11 needs setuptools<81: {advice}") from None
    except OSError:
        raise no_native_library("BrainFlow", "build BrainFlow from its source") from None
    return library


def _board_id(name: str) -> int:
    boards = {b.name.removesuffix("_BOARD").lower(): int(b) for b in _library().BoardIds}
    key = name.lower().replace("-", "_").removesuffix("_board")
    if key in boards:
        return boards[key]
    if name in map(str, boards.values()):
        return int(name)
    hint = " or ".join(get_close_matches(key, boards) or ["cyton", "muse_2", "synthetic"])
    raise HypnodError(f"BrainFlow has no board {name!r}; did you mean {hint}?")
