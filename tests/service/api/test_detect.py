import base64
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests

from gad_yolo.api.schemas import DetectReply
from tests.support import FRAME, FRAME_PATH, assert_same_objects, encode, picture, shared, tool

TEXT = base64.b64encode(FRAME).decode()
WRAPPED = base64.encodebytes(FRAME).decode()
JSON = {"Content-Type": "application/json"}
BROWSER_FORM = (
    b"".join(
        b"--b\r\nContent-Disposition: form-data; %s\r\n\r\n%s\r\n" % part
        for part in [
            (b'name="chosen"; filename="a.jpg"', FRAME),
            (b'name="left-blank"; filename=""', b""),
            (b'name="classes"', b""),
        ]
    )
    + b"--b--\r\n"
)


@pytest.fixture(scope="module")
def expected(server):
    return server.boxes()


def error_of(reply, status):
    assert reply.status_code == status, reply.text
    assert set(reply.json()["error"]) == {"code", "message"}
    return reply.json()["error"]["message"]


def test_the_reply_is_the_contracts(server, detector):
    reply = server.post().json()
    assert DetectReply.model_validate(reply).model_dump(mode="json") == reply
    assert reply["results"] == [{"name": "image-1", **detector(FRAME).to_dict()}]
    scores = [found["confidence"] for found in reply["results"][0]["detections"]]
    assert scores == sorted(scores, reverse=True)
    assert reply["model"]["backend"] == "openvino"


@pytest.mark.parametrize(
    "form",
    [
        {"content": FRAME, "headers": {"Content-Type": "text/plain"}},
        {"content": FRAME, "headers": JSON},
        {"content": FRAME, "headers": {"Content-Type": "multipart/form-data"}},
        {"content": [FRAME[:10], FRAME[10:9000], FRAME[9000:]]},
        {"files": {"anything": ("a.png", FRAME, "text/plain")}},
        {"files": {"image": (None, FRAME)}},
        {"content": BROWSER_FORM, "headers": {"Content-Type": "multipart/form-data; boundary=b"}},
        {"json": {"images": [TEXT], "classes": None}},
        {"json": {"images": [f"data:image/jpeg;base64,{TEXT}"]}},
        {"json": {"images": [WRAPPED.replace("\n", "\r\n")]}},
        {"json": {"images": [base64.urlsafe_b64encode(FRAME).decode().rstrip("=")]}},
        {"content": f'\ufeff{{"images": ["{WRAPPED}"]}}'.encode()},
    ],
)
def test_every_body_form_gives_the_same_boxes(server, expected, form):
    reply = server.client.post("/detect", **form)
    assert [result["detections"] for result in reply.json()["results"]] == [expected]


@pytest.mark.parametrize(
    "flags",
    [
        ["--data-binary", f"@{FRAME_PATH}"],
        ["-F", f"file=@{FRAME_PATH}"],
        [
            "-H",
            "Transfer-Encoding: chunked",
            "-H",
            "Expect: 100-continue",
            "-XPOST",
            "-T",
            FRAME_PATH,
        ],
    ],
)
def test_curl(server, expected, flags):
    output = subprocess.check_output([tool("curl"), "-sS", *flags, f"{server.url}/detect"])
    assert json.loads(output)["results"][0]["detections"] == expected


def test_a_bad_image_costs_only_its_own_place(server, expected):
    parts = [("ü <b>.jpg", FRAME[:9000]), ("good.jpg", FRAME), ("empty.jpg", b"")]
    reply = requests.post(f"{server.url}/detect", files=[("f", part) for part in parts])
    cut, good, empty = reply.json()["results"]
    assert (cut["name"], set(cut)) == ("ü <b>.jpg", {"name", "error"})
    assert "truncated" in cut["error"]["message"]
    assert "empty" in empty["error"]["message"]
    assert good["detections"] == expected

    images = ["http://camera.invalid/a.jpg", "!", 7, TEXT]
    results = server.client.post("/detect", json={"images": images}).json()["results"]
    assert ["error" in result for result in results] == [True, True, True, False]
    assert "never fetches" in results[0]["error"]["message"]
    assert "none of the 3" in error_of(
        server.client.post("/detect", json={"images": images[:3]}), 400
    )


def test_options_work_in_the_query_the_form_and_the_json(server, expected):
    options = {"confidence": 0.5, "classes": "car", "max_detections": 3, "camera_id": 12}
    replies = [
        server.post(**options),
        server.client.post("/detect", files={"f": FRAME}, data=options),
        server.client.post("/detect", json={"images": [TEXT], **options, "classes": ["car"]}),
    ]
    for reply in replies:
        (result,) = reply.json()["results"]
        assert result["detections"] == [found for found in expected if found["label"] == "car"][:3]
        assert result["truncated"]


@pytest.mark.parametrize(
    ("query", "status", "cause"),
    [
        ("treshold=1", 422, "treshold"),
        ("confidence=50", 422, "confidence"),
        ("confidence=0,5", 422, "confidence"),
        ("iou=nan", 422, "iou"),
        ("iou=0.1&iou=0.2", 422, "twice"),
        ("classes=car&classes=tank", 422, "tank"),
        ("max_detections=0", 422, "max_detections"),
        ("camera_id=a%0A", 422, "camera_id"),
        ("tiles=many", 422, "tiles"),
        ("tiles=9x9", 413, "64"),
        ("timeout_ms=0.01", 504, "timeout_ms"),
        ("model=other", 404, "traffic-t"),
        ("model=../model_repo/traffic-t", 404, "not loaded"),
        ("model=traffic-t:999", 404, "not loaded"),
    ],
)
def test_a_bad_option_gets_the_contracts_error(server, query, status, cause):
    assert cause in error_of(server.client.post(f"/detect?{query}", content=FRAME), status)


@pytest.mark.parametrize(
    ("form", "status", "cause"),
    [
        ({"content": b""}, 400, "empty"),
        ({"content": b"{broken", "headers": JSON}, 400, "not valid JSON"),
        ({"json": {"image": TEXT}}, 400, '"images"'),
        ({"json": {"images": []}}, 400, "no image"),
        ({"json": {"images": [TEXT], "confidence": True}}, 422, "confidence"),
        ({"content": b'{"images": ["a"], "\\ud800": "\\ud800"}'}, 422, "unknown option"),
        ({"content": b'{"images": ["a"], "model": "\\ud800"}'}, 422, "model"),
        ({"content": b"[" * 1500, "headers": JSON}, 400, "not valid JSON"),
        ({"content": b"[" * 10**6, "headers": JSON}, 413, "too many"),
        ({"json": {"images": ["AA"] * 65}}, 413, "64"),
        ({"files": [("f", b"x")] * 65}, 413, "64"),
        ({"files": {"f": FRAME}, "data": {f"k{i}": "1" for i in range(40)}}, 413, "32"),
        ({"content": b"x", "headers": {"Content-Type": "multipart/form-data"}}, 400, "boundary"),
        (
            {
                "content": b"--b\r\n\r\nxx",
                "headers": {"Content-Type": "multipart/form-data; boundary=b"},
            },
            400,
            "cut short",
        ),
        ({"content": b"x", "headers": {"Content-Encoding": "gzip"}}, 400, "uncompressed"),
    ],
)
def test_a_bad_body_gets_the_contracts_error(server, form, status, cause):
    assert cause in error_of(server.client.post("/detect", **form), status)


def test_other_errors_have_the_same_form(server):
    assert error_of(server.get("/nowhere"), 404)
    assert error_of(server.get("/detect"), 405)


def test_each_frame_gets_the_boxes_that_it_gets_alone(server):
    sizes = [(1920, 1080), (640, 480), (400, 700), (500, 500)]
    frames = [encode(picture(size).rotate(angle)) for size in sizes for angle in (0, 4, 8)]
    alone = [server.boxes(frame) for frame in frames]
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(server.boxes, frames * 3)) == alone * 3
    together = server.client.post("/detect", files=[("f", frame) for frame in frames]).json()
    assert [result["detections"] for result in together["results"]] == alone


def test_tiles_see_the_same_colours_and_keep_the_vehicles(server, detector):
    frame = encode(picture((1280, 720)))
    assert server.boxes(frame, tiles="2x2") == detector(frame, tiles="2x2").to_dict()["detections"]


@pytest.mark.parametrize("folder", ["same", "grey"])
def test_one_frame_saved_in_many_ways(server, folder):
    reference = server.boxes(
        (shared(f"inputs/{folder}") / "reference.jpg").read_bytes(), confidence=0.2
    )
    for path in shared(f"inputs/{folder}").iterdir():
        assert_same_objects(server.boxes(path.read_bytes(), confidence=0.2), reference)


def test_public_format_samples_and_files_to_refuse(server):
    for path in shared("inputs/public").iterdir():
        assert server.post(path.read_bytes()).status_code == 200, path.name
    for name, status, cause in [
        ("400-megapixels.png", 413, "pixels"),
        ("cut-short.jpg", 400, "truncated"),
        ("empty.jpg", 400, "empty"),
        ("login-page.jpg", 400, "HTML"),
    ]:
        assert cause in error_of(server.post(shared(f"inputs/refuse/{name}").read_bytes()), status)


def test_metrics_count_the_work(server, expected):
    names = ["frames_total", "request_duration_seconds_count", "batch_size_count"]
    names = [(name, {}) for name in names] + [
        ("requests_total", {"route": "/detect", "status": "200"}),
        ("stage_duration_seconds_count", {"stage": "inference"}),
        ("camera_frames_total", {"camera": "counted"}),
        ("frames_dropped_total", {"reason": "bad_image"}),
    ]
    before = [server.metric(name, **labels) for name, labels in names]
    boxes = server.metric("detections_total")
    server.post(camera_id="counted")
    server.post(b"junk")
    assert [server.metric(name, **labels) - 1 for name, labels in names] == before
    assert server.metric("detections_total") == boxes + len(expected)
    assert server.metric("fps") > 0
    assert server.metric("model_info", name="traffic-t", backend="openvino", device="cpu") == 1


def test_schemathesis_finds_no_server_error(server, tmp_path):
    flags = [
        "--checks",
        "not_a_server_error,response_schema_conformance",
        "--seed",
        "1",
        "-n",
        "25",
    ]
    # Streams never end, and a timeout_ms that is too short rightly gives a 504.
    (tmp_path / "schemathesis.toml").write_text('[parameters]\n"query.timeout_ms" = 30000\n')
    command = [
        sys.executable,
        "-m",
        "schemathesis.cli",
        "run",
        f"{server.url}/openapi.json",
        *flags,
    ]
    done = subprocess.run(
        [*command, "--exclude-path", "/events"], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout[-4000:] + done.stderr
