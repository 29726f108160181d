"""Log lines on stderr, as text or JSON. Whatever a message holds, it stays on its one line."""

import json
import logging
import re
import sys
from contextvars import ContextVar
from datetime import UTC, datetime

request_id: ContextVar[str | None] = ContextVar("request_id", default=None)
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")


def printable(text: str) -> str:
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


class _Text(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        request = request_id.get()
        return printable(super().formatMessage(record)) + (f" [{request}]" if request else "")


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "message": record.getMessage(),
            "request_id": request_id.get(),
            "exception": self.formatException(record.exc_info) if record.exc_info else None,
        }
        return json.dumps({key: value for key, value in entry.items() if value is not None})


FORMATS = {
    "plain": _Text("%(message)s"),
    "text": _Text("%(asctime)s %(levelname)s %(message)s"),
    "json": _Json(),
}


def configure(style: str) -> None:
    """Libraries speak only to warn: httpx, for one, would log each camera's address."""
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(FORMATS[style])
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.captureWarnings(True)
    for package in ("gad_yolo", "gad_yolo_training"):
        logging.getLogger(package).setLevel(logging.INFO)
