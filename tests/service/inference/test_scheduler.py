import time
import weakref
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from gad_yolo.core.errors import BackendFailure, BadImage, DeadlinePassed, NotReady, Overloaded
from gad_yolo.core.options import Options
from gad_yolo.inference.fair_queue import FairQueue, QueueLimits
from gad_yolo.inference.job import Job
from gad_yolo.inference.scheduler import Observer, Scheduler
from tests.support import encode, wait_until
from tests.support.fakes import blob_detector, scene

SIZES = [(128, 72), (128, 128), (72, 128)]


def job(detector, place=10, size=SIZES[0], tiles="off", **more):
    """Its one box starts at `place`, which tells its answer from any other job's."""
    return Job(detector, scene(*size, (place, 10, place + 12, 30)), Options(tiles=tiles), **more)


def place_of(answered):
    (box,) = answered.future.result(30).xyxy
    return round(box[0])


def hold(scheduler, detector):
    """Stop the device, and fill every stage behind the queue."""
    detector.backend.gate.clear()
    scheduler.submit(first := [job(detector, camera_id="filler")])
    wait_until(lambda: detector.backend.batches)
    scheduler.submit(
        rest := [job(detector, camera_id="filler") for _ in range(scheduler.lookahead)]
    )
    wait_until(lambda: all(waiting.views for waiting in rest))
    return first + rest


class Tally(Observer):
    def __init__(self):
        self.jobs = Counter()

    def done(self, job):
        self.jobs[job] += 1


kinds = st.sampled_from(["good", "good", "tiled", "bad", "cancelled"])


@settings(max_examples=40)
@given(
    st.lists(
        st.tuples(kinds, st.integers(0, 55), st.sampled_from(SIZES), st.sampled_from("abc")),
        max_size=30,
    ),
    st.integers(1, 3),
    st.integers(1, 2),
    st.integers(1, 5),
)
def test_every_job_gets_exactly_its_own_answer(plan, workers, lanes, max_batch):
    detector, tally, jobs = blob_detector(max_batch=max_batch), Tally(), []
    with Scheduler(workers, lanes, max_batch, observer=tally) as scheduler:
        for kind, place, size, sender in plan:
            jobs.append(
                job(detector, place, size, "2x2" if kind == "tiled" else "off", camera_id=sender)
            )
            if kind == "bad":
                jobs[-1].source = b"not an image"
            scheduler.submit(jobs[-1:])
            if kind == "cancelled":
                jobs[-1].future.cancel()
    assert tally.jobs == Counter(jobs)
    assert all(shape[0] <= max_batch for shape in detector.backend.batches)
    for (kind, place, _, _), done in zip(plan, jobs, strict=True):
        if kind == "bad":
            assert isinstance(done.future.exception(0), BadImage)
        elif not done.future.cancelled():
            assert place_of(done) == pytest.approx(place, abs=1)


@given(
    st.lists(
        st.tuples(st.sampled_from("abcd"), st.integers(0, 40), st.integers(1, 3), st.booleans())
    )
)
def test_the_queue_keeps_its_bounds_and_loses_nothing(arrivals):
    queue, waiting = FairQueue(QueueLimits(8, 150, 6, 100)), set()
    for sender, size, count, serve in arrivals:
        jobs = [Job(None, bytes(size), Options(), sender) for _ in range(count)]
        try:
            evicted = queue.add(jobs)
        except Overloaded:
            evicted = jobs = []
        assert all(victim.sender != sender for victim in evicted)
        waiting = waiting - set(evicted) | set(jobs)
        if serve:
            waiting.discard(queue.pop(lambda _: True))
        own = [waiter.size for waiter in waiting if waiter.sender == sender]
        assert len(queue) == len(waiting) <= 8
        assert sum(waiter.size for waiter in waiting) <= 150
        assert len(own) <= 6
        assert sum(own) <= 100
    assert set(iter(lambda: queue.pop(lambda _: True), None)) == waiting


def test_a_lone_frame_waits_for_nothing_and_a_backlog_shares_batches():
    detector = blob_detector(max_batch=4)
    with Scheduler(1, 1, 4) as scheduler:
        hold(scheduler, detector)
        detector.backend.gate.set()
    assert [shape[0] for shape in detector.backend.batches] == [1, 4, 4]


@pytest.mark.parametrize("tiles", ["off", "8x8"])
def test_a_flood_takes_nothing_from_a_quiet_camera(tiles):
    detector = blob_detector()
    with Scheduler(1, 1, 1, QueueLimits(20, 1 << 20, 20, 1 << 20)) as scheduler:
        fillers = hold(scheduler, detector)
        scheduler.submit(
            flood := [job(detector, tiles=tiles, camera_id="flood") for _ in range(20)]
        )
        with pytest.raises(Overloaded):
            scheduler.submit([job(detector, camera_id="flood")])
        scheduler.submit([job(detector, size=SIZES[1], camera_id="quiet")])
        assert isinstance(flood[-1].future.exception(0), Overloaded)
        for extra in flood[2:]:
            extra.future.cancel()
        detector.backend.gate.set()
    turns = [shape[1:3] for shape in detector.backend.batches]
    assert turns.index((128, 128)) == len(fillers) + 1


def test_late_and_cancelled_frames_are_never_decoded():
    detector, decoded = blob_detector(), []
    with Scheduler(1, 1, 1) as scheduler:
        hold(scheduler, detector)
        late = Job(detector, lambda *_: decoded.append(1), Options(), deadline=time.monotonic())
        gone = Job(detector, lambda *_: decoded.append(2), Options())
        scheduler.submit([late, gone])
        gone.future.cancel()
        assert scheduler.depth == 1
        detector.backend.gate.set()
    assert isinstance(late.future.exception(), DeadlinePassed)
    assert not decoded


def test_a_frame_that_cannot_be_in_time_is_refused_at_once():
    detector = blob_detector()
    find = detector.backend.candidates
    detector.backend.candidates = lambda image: time.sleep(0.02) or find(image)
    with Scheduler(1, 1, 1) as scheduler:
        scheduler.submit(backlog := [job(detector, camera_id="a") for _ in range(120)])
        backlog[4].future.result(30)
        with pytest.raises(DeadlinePassed, match="would take"):
            scheduler.submit([job(detector, camera_id="a", deadline=time.monotonic() + 1)])
        for waiting in backlog:
            waiting.future.cancel()


def test_an_exception_fails_only_its_batch():
    detector = blob_detector()
    find = detector.backend.candidates
    detector.backend.candidates = lambda image: 1 / 0 if len(image) == 128 else find(image)
    with Scheduler(2, 1, 1) as scheduler:
        scheduler.submit(
            jobs := [job(detector, 20, size) for size in (SIZES[0], SIZES[1], SIZES[0])]
        )
    assert isinstance(jobs[1].future.exception(), BackendFailure)
    assert [place_of(jobs[0]), place_of(jobs[2])] == [20, 20]


def test_a_finished_job_lets_go_of_its_frame_and_a_closed_scheduler_takes_none():
    detector = blob_detector()
    done = Job(detector, encode(Image.fromarray(scene(128, 72))), Options())
    with Scheduler(1, 1, 1) as scheduler:
        scheduler.submit([done])
    assert (done.source, done.views, len(done.future.result())) == (b"", None, 0)
    future = weakref.ref(done.future)
    del done
    assert future() is None  # At once: a cycle would hold a camera's frame until a full collection.
    with pytest.raises(NotReady):
        scheduler.submit([job(detector)])
