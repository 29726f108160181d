"""Cameras on loopback: an HTTP camera, and MediaMTX with a publisher for RTSP and HLS."""

import base64
import contextlib
import hashlib
import itertools
import signal
import socket
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.request import parse_http_list, parse_keqv_list

import av
import numpy as np
import yaml

from tests.support import encode, free_port, picture, tool, wait_until

USER, PASSWORD = "viewer", "p@ss#w0rd!"
RATE = 10


def moving(index, size=(320, 180)):
    return picture(size).rotate(index % 7 - 3)


def write_video(path, pictures, codec="libx264", **options):
    with av.open(str(path), "w", **options) as container:
        for _ in encode_into(container, pictures, codec):
            pass
    return path


def encode_into(container, pictures, codec):
    """Yields after each picture."""
    settings = {"g": str(RATE), "preset": "ultrafast", "tune": "zerolatency"}
    if codec == "libx265":
        settings["x265-params"] = "log-level=none:open-gop=0"
    stream = container.add_stream(codec, RATE, settings)
    for index, image in enumerate(pictures):
        frame = av.VideoFrame.from_ndarray(np.asarray(image), "rgb24")
        if index == 0:
            stream.codec_context.width, stream.codec_context.height = frame.width, frame.height
        frame.pts = index
        container.mux(stream.encode(frame))
        yield
    container.mux(stream.encode(None))


class HttpCamera(ThreadingHTTPServer):
    """The path says what it serves, and the query how it authenticates."""

    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.size, self.broken, self.counter = (320, 180), None, itertools.count()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def url(self, path, password=PASSWORD):
        return f"http://{USER}:{password}@127.0.0.1:{self.server_port}/{path}"

    def handle_error(self, request, client_address):
        """Clients hang up on streams."""


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def allowed(self, scheme):
        given = self.headers.get("Authorization", "")
        if scheme == "basic":
            return given == "Basic " + base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()
        if not given.startswith("Digest "):
            return False
        keys = parse_keqv_list(parse_http_list(given.removeprefix("Digest ")))

        def md5(*parts):
            return hashlib.md5(":".join(parts).encode()).hexdigest()

        proof = "n0nce", keys["nc"], keys["cnonce"], "auth", md5("GET", keys["uri"])
        return keys["response"] == md5(md5(USER, "road", PASSWORD), *proof)

    def begin(self, status, **headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()

    def frame(self):
        data = encode(moving(next(self.server.counter), self.server.size))
        return data[:2000] if self.server.broken == self.path else data

    def do_GET(self):
        kind, _, scheme = self.path[1:].partition("?")
        if scheme and not self.allowed(scheme):
            digest = 'Digest realm="road", nonce="n0nce", qop="auth"'
            self.begin(401, WWW_Authenticate=digest if scheme == "digest" else 'Basic realm="road"')
        elif kind == "elsewhere":
            self.begin(302, Location=f"http://localhost:{self.server.server_port}/snapshot")
        elif kind == "login":
            self.begin(200, Content_Type="text/html")
            self.wfile.write(b"<html>Please log in</html>")
        elif kind == "stall":
            time.sleep(60)
        elif kind == "mjpeg":
            self.begin(200, Content_Type="multipart/x-mixed-replace; boundary=frame")
            while data := self.frame():
                head = f"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {len(data)}\r\n\r\n"
                self.wfile.write(head.encode() + data + b"\r\n")
                time.sleep(1 / RATE)
        else:
            self.begin(200, Content_Type="image/jpeg")
            self.wfile.write(self.frame())


class MediaServer:
    """Serves the paths `h264` and `h265`. Reading takes the password."""

    def __init__(self, folder):
        self.rtsp, self.hls, self._folder = free_port(), free_port(), folder
        settings = {
            "rtspAddress": f"127.0.0.1:{self.rtsp}",
            "rtspTransports": ["tcp"],
            "hlsAddress": f"127.0.0.1:{self.hls}",
            "hlsVariant": "mpegts",
            **dict.fromkeys(["rtmp", "webrtc", "srt"], False),
            "authInternalUsers": [
                {"user": "any", "permissions": [{"action": "publish"}]},
                {"user": USER, "pass": PASSWORD, "permissions": [{"action": "read"}]},
            ],
            "paths": {"all_others": None},
        }
        (folder / "mediamtx.yml").write_text(yaml.safe_dump(settings))

    def start(self, size=(320, 180)):
        with (self._folder / "mediamtx.log").open("ab") as log:
            self._process = subprocess.Popen([tool("mediamtx")], cwd=self._folder, stdout=log)
        wait_until(self._listening)
        for name, codec in (("h264", "libx264"), ("h265", "libx265")):
            threading.Thread(target=self._publish, args=(name, codec, size), daemon=True).start()

    def stall(self):
        self._process.send_signal(signal.SIGSTOP)

    def kill(self):
        self._process.kill()
        self._process.wait()

    def _listening(self):
        assert self._process.poll() is None, (self._folder / "mediamtx.log").read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.rtsp)) == 0

    def _publish(self, name, codec, size):
        url, started = f"rtsp://127.0.0.1:{self.rtsp}/{name}", time.monotonic()
        pictures = itertools.cycle([moving(index, size) for index in range(7)])
        with (
            contextlib.suppress(av.FFmpegError),
            av.open(url, "w", "rtsp", {"rtsp_transport": "tcp"}) as out,
        ):
            for index, _ in enumerate(encode_into(out, pictures, codec)):
                time.sleep(max(0, started + index / RATE - time.monotonic()))
