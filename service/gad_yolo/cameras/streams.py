"""RTSP, HLS, MJPEG and video files, through PyAV."""

import threading
import time
from collections.abc import Iterator
from typing import NamedTuple

import av

from gad_yolo.cameras.address import Address
from gad_yolo.cameras.capture import Capture
from gad_yolo.cameras.clocks import Live, Playback

TIMEOUT_SECONDS = 10.0
CATCH_UP = 1.05
"""HLS is played a little fast, which wins back the delay that a stall adds."""


class SourceError(Exception):
    """A camera that does not deliver. The message holds no address."""


class Wanted(NamedTuple):
    fps: float
    keyframes_only: bool
    max_pixels: int


def _options(address: Address) -> dict[str, str]:
    # A playlist from the network must not be able to name local files.
    protocols = "file" if address.scheme == "file" else "rtsp,rtsps,rtp,http,https,tcp,tls,crypto"
    return {
        "protocol_whitelist": protocols,
        "rtsp_transport": "tcp",
        "allowed_media_types": "video",
        "tls_verify": "1",
        "live_start_index": "-1",
        # Frames read while probing would be served late.
        "analyzeduration": "500000",
        "fpsprobesize": "0",
    }


def read_stream(
    address: Address, wanted: Wanted, stop: threading.Event, mjpeg: bool
) -> Iterator[Capture]:
    """Frames until the stream ends. PyAV keeps FFmpeg's log, which holds URLs, switched off."""
    options, form = _options(address), "mpjpeg" if mjpeg else None
    with av.open(address.with_credentials, "r", form, options, timeout=TIMEOUT_SECONDS) as source:
        if not source.streams.video:
            raise SourceError("the stream has no video")
        stream = source.streams.video[0]
        decoder = stream.codec_context
        decoder.thread_count = 1  # Threads would each hold a frame back.
        decoder.options = {"max_pixels": str(wanted.max_pixels)}
        if (stream.guessed_rate or 0) >= 5 * wanted.fps:
            decoder.skip_frame = "NONREF"  # The frames that others depend on are plenty.
        clock: Live | Playback = Playback(1.0 if address.scheme == "file" else CATCH_UP, stop)
        if address.scheme.startswith("rtsp"):
            clock = Live()
        delivered = time.monotonic()
        for packet in source.demux(stream):
            admitted = mjpeg or clock.admit(packet)
            if stop.is_set():
                return
            for picture in _pictures(packet, wanted.keyframes_only) if admitted else ():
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
