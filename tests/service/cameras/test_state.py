import asyncio
import gc
import threading
import time
import weakref
from types import SimpleNamespace

import av
import numpy as np
import pytest

from gad_yolo.cameras import clocks, events
from gad_yolo.cameras.address import Address
from gad_yolo.cameras.camera import Camera
from gad_yolo.cameras.capture import Capture
from gad_yolo.cameras.config import CameraConfig
from gad_yolo.cameras.puller import Puller
from gad_yolo.cameras.stillness import Stillness
from gad_yolo.core.errors import CameraNotLive
from gad_yolo.core.options import Options
from gad_yolo.inference.job import Job
from gad_yolo.inference.scheduler import Scheduler
from tests.support import FRAME, encode, picture, shared, wait_until
from tests.support.cameras import RATE, moving, write_video
from tests.support.fakes import blob_detector, scene


def first_frozen(pictures):
    """Seconds into a sequence of (time, picture) at which it counts as frozen."""
    stillness = Stillness()
    for seconds, item in pictures:
        stillness.see(Capture(item, arrived=1000 + seconds))
        if stillness.frozen:
            return seconds
    return None


def noisy(sigma, count):
    rng, still = np.random.default_rng(0), np.asarray(picture((320, 180)))
    forms = [
        (still + rng.normal(0, sigma, still.shape)).clip(0, 255).astype(np.uint8) for _ in range(13)
    ]
    return [forms[index % 13] for index in range(count)]


def decoded(path):
    with av.open(str(path)) as container:
        yield from ((frame.time, frame) for frame in container.decode(video=0))


@pytest.mark.parametrize("codec", ["libx264", "libx265"])
def test_a_stuck_picture_freezes_and_a_quiet_road_does_not(tmp_path, codec):
    stuck = write_video(tmp_path / "stuck.mp4", noisy(0, 30 * RATE), codec)
    quiet = write_video(tmp_path / "quiet.mp4", noisy(1.5, 30 * RATE), codec)
    assert 20 <= first_frozen(decoded(stuck)) < 30
    assert first_frozen(decoded(quiet)) is None


def test_a_real_empty_car_park_is_not_frozen():
    assert first_frozen(decoded(shared("video/car-park.mp4"))) is None


def test_snapshots_freeze_whatever_their_metadata_says():
    stamped = ((second, encode(picture((64, 36)), comment=str(second))) for second in range(40))
    assert first_frozen(stamped) == 20
    assert first_frozen((second, encode(moving(second, (64, 36)))) for second in range(40)) is None


def test_old_boxes_are_never_current():
    camera, done = Camera(CameraConfig(id="a"), events.Events()), blob_detector()(scene(9, 9))

    def state_after(capture):
        camera.record(capture, done)
        return camera.state

    assert camera.state == "connecting"
    assert state_after(Capture(FRAME, time.monotonic() - 6)) == "offline"
    in_flight = Capture(FRAME)
    camera.went_down("the stream ended")
    assert state_after(in_flight) == "offline"
    with pytest.raises(CameraNotLive, match="the stream ended"):
        camera.current()
    assert state_after(Capture(FRAME)) == state_after(in_flight) == "live"
    assert camera.current().sequence == 3
    camera.stillness.frozen = True
    with pytest.raises(CameraNotLive, match="frozen"):
        camera.current()


def test_the_newest_frame_wins_and_the_others_are_never_decoded(monkeypatch):
    detector, taken, sent = blob_detector(), [], threading.Event()
    captures = [
        Capture(encode(moving(index)), time.monotonic() + index / 1e3) for index in range(9)
    ]

    def source(address, wanted, stop):
        yield from captures
        sent.set()
        stop.wait()

    real = Capture.decode
    monkeypatch.setattr(
        Capture, "decode", lambda self, *more: taken.append(self) or real(self, *more)
    )
    monkeypatch.setattr("gad_yolo.cameras.puller.read_source", source)
    registry = SimpleNamespace(get=lambda: SimpleNamespace(detector=detector))
    camera = Camera(CameraConfig(id="a", fps=1), events.Events())
    with Scheduler(1, 1, 1) as scheduler:
        detector.backend.gate.clear()
        scheduler.submit(backlog := [Job(detector, scene(9, 9), Options()) for _ in range(5)])
        wait_until(lambda: backlog[2].views)
        puller = Puller(camera, Address("rtsp", ""), registry, scheduler)
        assert sent.wait(30)
        detector.backend.gate.set()
        wait_until(lambda: camera.state == "live")
        puller.stop()
    assert taken == [camera.current().capture] == captures[-1:]


def test_an_answered_frame_is_freed_without_the_garbage_collector(monkeypatch):
    captures, detector = weakref.WeakSet(), blob_detector()
    camera = Camera(CameraConfig(id="a", fps=50), events.Events())

    def source(address, wanted, stop):
        while not stop.wait(0.02):
            captures.add(capture := Capture(encode(moving(0))))
            yield capture

    monkeypatch.setattr("gad_yolo.cameras.puller.read_source", source)
    registry = SimpleNamespace(get=lambda: SimpleNamespace(detector=detector))
    gc.disable()
    try:
        with Scheduler(1, 1, 1) as scheduler:
            puller = Puller(camera, Address("rtsp", ""), registry, scheduler)
            wait_until(lambda: len(detector.backend.batches) > 20)
            puller.stop()
            puller.join(30)
        assert len(captures) < 5
    finally:
        gc.enable()


@pytest.mark.parametrize(("decoding", "jump"), [(0.01, 0), (0.06, 0), (0.01, 30)])
def test_delay_never_grows_however_slow_the_decoder(monkeypatch, decoding, jump):
    """Ten minutes at 25 frames a second, with the timestamps set back by `jump` halfway."""
    now, clock, delays = [0.0], clocks.Live(), []
    monkeypatch.setattr(clocks, "time", SimpleNamespace(monotonic=lambda: now[0]))
    for index in range(15_000):
        now[0] = max(now[0], index / 25)
        stamp = index - 25 * jump * (index > 7500)
        if clock.admit(SimpleNamespace(dts=stamp, time_base=1 / 25, is_keyframe=index % 50 == 0)):
            now[0] += decoding
            delays.append(now[0] - index / 25)
    assert max(delays) < 1.5
    assert len(delays) > (14_800 if decoding < 0.04 else 5000)


def test_a_slow_listener_loses_old_events_and_slows_nobody():
    async def listen():
        hub = events.Events()
        with hub.listen(set()) as slow, hub.listen({"a"}) as quick:
            for number in range(1000):
                hub.publish("a", lambda number=number: b"%d" % number)
                hub.publish("b", lambda: b"other")
                assert await quick.next() == b"%d" % number
            return await slow.next()

    assert int(asyncio.run(listen())) == 1000 - events.BACKLOG / 2
