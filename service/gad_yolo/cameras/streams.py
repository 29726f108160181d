"""RTSP, HLS, MJPEG and video files, through PyAV."""

import threading
import time
from collections.abc import Iterator

import av

from gad_yolo.cameras.address import Address
from gad_yolo.cameras.capture import Capture

TIMEOUT_SECONDS = 10.0
CATCH_UP = 1.05
"""HLS is played a little fast, which wins back the delay that a stall adds."""


class SourceError(Exception):
    """A camera that does not deliver. The message holds no address."""


def _options(address: Address, max_pixels: int) -> dict[str, str]:
    # A playlist from the network must not be able to name local files.
    protocols = "file" if address.scheme == "file" else "rtsp,rtsps,rtp,http,https,tcp,tls,crypto"
    return {
        "protocol_whitelist": protocols,
        "max_pixels": str(max_pixels),
        "rtsp_transport": "tcp",
        "allowed_media_types": "video",
        "tls_verify": "1",
        "live_start_index": "-1",
        # Frames read while probing would be served late.
        "analyzeduration": "500000",
        "fpsprobesize": "0",
    }


def read_stream(
    address: Address, keyframes_only: bool, max_pixels: int, stop: threading.Event, mjpeg: bool
) -> Iterator[Capture]:
    """Every frame until the stream ends. PyAV keeps FFmpeg's log, which holds URLs, off."""
    options, form = _options(address, max_pixels), "mpjpeg" if mjpeg else None
    with av.open(address.with_credentials, "r", form, options, timeout=TIMEOUT_SECONDS) as source:
        if not source.streams.video:
            raise SourceError("the stream has no video")
        stream = source.streams.video[0]
        stream.codec_context.thread_count = 1  # Threads would each hold a frame back.
        stream.codec_context.options = {"max_pixels": str(max_pixels)}
        pushed = mjpeg or address.scheme.startswith("rtsp")
        clock = _Playback(1.0 if address.scheme == "file" else CATCH_UP, stop)
        delivered = time.monotonic()
        for packet in source.demux(stream):
            if not pushed:
                clock.wait_for(packet)
            if stop.is_set():
                return
            for picture in _pictures(packet, keyframes_only):
                delivered = time.monotonic()
                yield Capture(picture)
            if time.monotonic() - delivered > 6 * TIMEOUT_SECONDS:
                raise SourceError("the stream sends data, but no picture that can be decoded")


def _pictures(packet: av.Packet, keyframes_only: bool) -> list[bytes] | list[av.VideoFrame]:
    stream = packet.stream
    assert isinstance(stream, av.VideoStream)
    decoder = stream.codec_context
    if decoder.name == "mjpeg":
        return [bytes(packet)] if packet.size else []
    if keyframes_only and not packet.is_keyframe:
        return []
    try:
        frames = decoder.decode(packet)
        if keyframes_only:  # Or the decoder would hold it back until later keyframes come.
            frames += decoder.decode(None)
            decoder.flush_buffers()
    except av.InvalidDataError:
        return []  # The next keyframe repairs the picture.
    return [frame for frame in frames if not frame.is_corrupt]


class _Playback:
    """Lets packets through at the pace of their timestamps."""

    def __init__(self, speed: float, stop: threading.Event) -> None:
        self._speed, self._stop = speed, stop
        self._start: float | None = None
        self._position = 0.0

    def wait_for(self, packet: av.Packet) -> None:
        if packet.dts is not None and packet.time_base:
            self._position = float(packet.dts * packet.time_base) / self._speed
        elif packet.duration and packet.time_base:
            self._position += float(packet.duration * packet.time_base) / self._speed
        now = time.monotonic()
        early = 0.0 if self._start is None else self._start + self._position - now
        if self._start is None or not -0.5 < early < TIMEOUT_SECONDS:  # A stall, or a jump.
            self._start, early = now - self._position, 0.0
        self._stop.wait(early)
