"""The real service, in a process of its own."""

import re
import socket
import subprocess
import tempfile
from pathlib import Path

import httpx
from prometheus_client.parser import text_string_to_metric_families

from tests.support import FRAME, PROGRAM, users_environment, wait_until


class Server:
    def __init__(self, *flags, env=None, program=PROGRAM, key=None, ready=True, **options):
        self._folder = tempfile.TemporaryDirectory()
        self._log = Path(self._folder.name) / "log"
        command = [*program, "serve", "--port", "0", *map(str, flags)]
        env = users_environment(self._folder.name) | {"GAD_YOLO_DEVICE": "cpu"} | (env or {})
        env |= {"GAD_YOLO_API_KEY": key} if key else {}
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log, env=env, **options)
        try:
            self.port = int(self.wait_for_log(r"listening on http://\S+:(\d+)")[1])
            self.url = f"http://127.0.0.1:{self.port}"
            headers = {"Authorization": f"Bearer {key}"} if key else {}
            self.client = httpx.Client(
                base_url=self.url, headers=headers, timeout=60, trust_env=False
            )
            if ready:
                self.wait_for_log(r"\bready\b")
        except BaseException:
            self.process.kill()
            raise

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.client.close()
        self.process.kill()
        self.process.wait()
        self._folder.cleanup()

    @property
    def log(self):
        return self._log.read_text()

    def wait_for_log(self, pattern, count=1):
        def seen():
            alive = self.process.poll() is None
            found = list(re.finditer(pattern, self.log))
            assert alive or found[count - 1 :], self.log
            return found[count - 1 :] and found[count - 1]

        return wait_until(seen, 180)

    def get(self, route, **request):
        return self.client.get(route, **request)

    def post(self, body=FRAME, **options):
        return self.client.post("/detect", content=body, params=options)

    def boxes(self, body=FRAME, **options):
        reply = self.post(body, **options)
        assert reply.status_code == 200, reply.text
        return reply.json()["results"][0]["detections"]

    def samples(self):
        families = text_string_to_metric_families(self.get("/metrics").text)
        return [sample for family in families for sample in family.samples]

    def metric(self, name, /, **labels):
        named = (s for s in self.samples() if s.name == f"gad_yolo_{name}")
        return sum(sample.value for sample in named if labels.items() <= sample.labels.items())

    def send_raw(self, length, body=b"", query="", headers=""):
        """An open socket on which a request has been begun."""
        connection = socket.create_connection(("127.0.0.1", self.port), 30)
        head = f"POST /detect{query} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length}\r\n"
        connection.sendall(f"{head}{headers}\r\n".encode() + body)
        return connection
