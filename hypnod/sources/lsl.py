"""One stream of the Lab Streaming Layer."""

import asyncio
import logging
import time
from contextlib import suppress
from typing import Any, Final

from hypnod.config.sources import LslSettings
from hypnod.errors import HypnodError
from hypnod.formats.limits import MAX_CHANNELS
from hypnod.sources.amplifier import PULL_EVERY_S
from hypnod.sources.extras import import_pylsl
from hypnod.sources.lsl_streams import Decoder, decoder_of, layout_of
from hypnod.sources.source import Deliveries, Reconnecting, Wiring

log = logging.getLogger(__name__)

OWN_SOURCE_ID: Final = "hypnod:"
"""The prefix of our own outlets' source_id. Those streams are never read back."""

_MOST_IN_A_PULL: Final = 2**18
_LISTEN_S: Final = 1.0
_TIMEOUT_S: Final = 10.0
# liblsl drops the oldest samples of a full buffer, and allocates it whole.
_BUFFER_S: Final = 3600
_BUFFER_SAMPLES: Final = 10**6
# The rate that liblsl assumes for a stream without a rate.
_IRREGULAR_HZ: Final = 100


class Lsl(Reconnecting):
    def __init__(self, settings: LslSettings, wiring: Wiring) -> None:
        self._settings, self._wiring = settings, wiring
        self._resolver: Any = None

    def identity(self) -> str:
        return self._settings.model_dump_json()

    def check(self) -> list[str]:
        import_pylsl()
        return []

    async def connection(self) -> Deliveries:
        pylsl = import_pylsl()
        self._resolver = self._resolver or pylsl.ContinuousResolver()
        stream = await self._find()
        rate_hz, count = stream.nominal_srate(), stream.channel_count()
        if not 0 < count <= MAX_CHANNELS:
            raise HypnodError(f"the LSL stream should have 1 to {MAX_CHANNELS} channels")
        buffer_s = min(_BUFFER_S, 1 + int(_BUFFER_SAMPLES / (rate_hz or _IRREGULAR_HZ)))
        most = min(
            _MOST_IN_A_PULL // count, 1 + int(60 * min(rate_hz or _IRREGULAR_HZ, _MOST_IN_A_PULL))
        )
        try:
            inlet = pylsl.StreamInlet(stream, max_buflen=buffer_s, as_numpy=True)
            described = await asyncio.to_thread(inlet.info, _TIMEOUT_S)
            decoder = self._decoder(described)
            correction_s = await asyncio.to_thread(inlet.time_correction, _TIMEOUT_S)
            await asyncio.to_thread(inlet.open_stream, _TIMEOUT_S)
            self.trouble, heard_s = None, time.monotonic()
            while time.monotonic() - heard_s < _TIMEOUT_S or self._is_listed(stream):
                samples, stamps_s = inlet.pull_chunk(max_samples=most)
                # liblsl goes on with a sender that has restarted, whatever it sends now. This
                # flag is the only sign of that.
                if inlet.was_clock_reset():
                    before, described = described, await asyncio.to_thread(_describe_anew, stream)
                    correction_s = await asyncio.to_thread(inlet.time_correction, _TIMEOUT_S)
                    if layout_of(described) != layout_of(before):
                        log.warning("LSL: a stream has returned with a new rate or new channels")
                        # The samples just pulled may be from the old sender or the new one.
                        stream, decoder = described, self._decoder(described)
                        continue
                if len(stamps_s):
                    heard_s = time.monotonic()
                    with suppress(pylsl.util.TimeoutError):
                        correction_s = inlet.time_correction(0.0)
                    to_unix_s = correction_s + time.time() - pylsl.local_clock()
                    for delivery in decoder.deliveries(samples.T, stamps_s + to_unix_s):
                        yield delivery
                await asyncio.sleep(PULL_EVERY_S)
        # All of pylsl's errors are of this kind.
        except RuntimeError as error:
            raise HypnodError(f"LSL: {error}") from None
        raise HypnodError("the LSL stream has gone")

    def _decoder(self, described: Any) -> Decoder:
        decoder = decoder_of(described, self._settings.channels, self._wiring)
        for note in decoder.notes:
            log.warning("LSL: %s", note)
        return decoder

    async def _find(self) -> Any:
        # Wait for all streams to answer, since the first to do so may be another bed's.
        await asyncio.sleep(_LISTEN_S)
        wanted = self._settings
        streams = [
            stream
            for stream in self._resolver.results()
            if not stream.source_id().startswith(OWN_SOURCE_ID)
            and wanted.name in (None, stream.name())
            and wanted.source_id in (None, stream.source_id())
            and (wanted.stream_type or stream.type()).casefold() == stream.type().casefold()
        ]
        if not streams:
            raise HypnodError("no LSL stream matches")
        if len(streams) > 1:
            raise HypnodError(
                f"{len(streams)} LSL streams match: tell them apart by source_id or stream_type"
            )
        return streams[0]

    def _is_listed(self, stream: Any) -> bool:
        return _recovery_key(stream) in map(_recovery_key, self._resolver.results())


def _recovery_key(stream: Any) -> tuple[object, ...]:
    """liblsl reconnects by itself to a stream that returns with these unchanged."""
    shape = stream.channel_count(), stream.channel_format()
    return stream.name(), stream.type(), stream.source_id() or stream.uid(), *shape


def _describe_anew(stream: Any) -> Any:
    """An inlet keeps the description that it read first, so this opens another. It blocks."""
    pylsl, key = import_pylsl(), _recovery_key(stream)
    for found in pylsl.resolve_streams(_LISTEN_S):
        if _recovery_key(found) == key:
            return pylsl.StreamInlet(found, max_buflen=1, recover=False).info(_TIMEOUT_S)
    raise HypnodError("the LSL stream has gone")
