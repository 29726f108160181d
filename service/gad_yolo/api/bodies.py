"""The three forms of a `POST /detect` body, to images and options."""

import binascii
import json
import re
from typing import Any, NamedTuple

import pybase64
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, MultipartState, parse_options_header

from gad_yolo.api.replies import as_text
from gad_yolo.core.errors import BadBody, BadImage, TooLarge

MAX_FIELDS = 32
MAX_FIELD_BYTES = 4096
MAX_JSON_MARKS = 2000
"""Commas and brackets besides the images' own. This bounds nesting, and the memory of parsing."""
_JSON_OBJECT = re.compile(rb"(\xef\xbb\xbf)?\s*\{")
_IMAGE = re.compile(rb"\xff\xd8|\x89PNG|RIFF|GIF8|BM|II\*|MM\0")


class Upload(NamedTuple):
    name: str
    data: bytes | BadImage


Body = tuple[list[Upload], list[tuple[str, Any]]]


def parse_body(body: bytes, content_type: str, max_images: int) -> Body:
    """The first bytes overrule a content type that is plainly wrong."""
    kind, parameters = parse_options_header(content_type)
    kind = kind.lower()
    if _IMAGE.match(body):
        return [Upload(_unnamed(0), body)], []
    if kind == b"multipart/form-data":
        images, fields = _Multipart(max_images).parse(body, parameters.get(b"boundary"))
    elif kind == b"application/json" or _JSON_OBJECT.match(body):
        images, fields = _parse_json(body, max_images)
    else:
        return [Upload(_unnamed(0), body)], []
    if not images:
        raise BadBody("the body holds no image")
    return images, fields


def _unnamed(index: int) -> str:
    return f"image-{index + 1}"


def _require_count(count: int, max_images: int) -> None:
    if count > max_images:
        raise TooLarge(f"a request may hold at most {max_images} images")


def _parse_json(body: bytes, max_images: int) -> Body:
    marks = 0
    for mark in (b",", b"[", b"{"):
        place = -1
        while (place := body.find(mark, place + 1)) >= 0:
            if (marks := marks + 1) > MAX_JSON_MARKS + 2 * max_images:
                raise TooLarge(f"the JSON has too many values; the limit is {max_images} images")
    try:
        # Not strict, since the `base64` command wraps its lines and shells paste them in as is.
        document = json.loads(body, strict=False)
    except (ValueError, RecursionError) as error:
        raise BadBody(f"the body is not valid JSON: {error}") from None
    texts = document.pop("images", None) if isinstance(document, dict) else None
    if not isinstance(texts, list):
        raise BadBody('expected JSON of the form {"images": ["<base64 or data URL>", ...]}')
    _require_count(len(texts), max_images)
    images = [Upload(_unnamed(index), _from_base64(text)) for index, text in enumerate(texts)]
    return images, [(as_text(key), value) for key, value in document.items() if value is not None]


def _from_base64(text: Any) -> bytes | BadImage:
    if not isinstance(text, str):
        return BadImage("expected a string of base64, or a data URL")
    if re.match(r"\s*[a-z]+://", text[:32], re.IGNORECASE):
        return BadImage("the service never fetches a URL: send the image's bytes")
    if prefix := re.match(r"\s*data:[^,]*,", text[:256], re.IGNORECASE):
        text = text[prefix.end() :]
    for old, new in (("\n", ""), ("\r", ""), (" ", ""), ("\t", ""), ("-", "+"), ("_", "/")):
        if old in text:
            text = text.replace(old, new)
    try:
        return pybase64.b64decode(text + "=" * (-len(text) % 4), validate=True)
    except (binascii.Error, ValueError):
        return BadImage("the image is not valid base64")


class _Multipart:
    def __init__(self, max_images: int) -> None:
        self._max_images = max_images
        self._images: list[Upload] = []
        self._fields: list[tuple[str, Any]] = []
        self._parts = 0
        self._headers: list[list[bytes]] = []
        self._data: list[memoryview] = []

    def parse(self, body: bytes, boundary: bytes | None) -> Body:
        if not boundary:
            raise BadBody("multipart/form-data needs a boundary: let the client set Content-Type")

        def header_text(part: int) -> Any:
            def add(data: bytes, start: int, end: int) -> None:
                self._headers[-1][part] += data[start:end]

            return add

        callbacks: Any = {
            "on_header_begin": lambda: self._headers.append([b"", b""]),
            "on_header_field": header_text(0),
            "on_header_value": header_text(1),
            "on_part_data": lambda data, start, end: self._data.append(memoryview(data)[start:end]),
            "on_part_end": self._end_part,
        }
        try:
            parser = MultipartParser(boundary, callbacks)
            parser.write(body)
        except (FormParserError, ValueError) as error:
            raise BadBody(f"the multipart body is malformed: {error}") from None
        if parser.state != MultipartState.END:
            raise BadBody("the multipart body is cut short: it has no closing boundary")
        return self._images, self._fields

    def _end_part(self) -> None:
        headers = {name.lower(): value for name, value in self._headers}
        data, self._headers, self._data = b"".join(self._data), [], []
        _, disposition = parse_options_header(headers.get(b"content-disposition"))
        name, filename = (disposition.get(key) for key in (b"name", b"filename"))
        self._parts += 1
        if filename == b"" and not data:
            pass  # A browser's file input in which nothing was chosen.
        elif filename is not None or _IMAGE.match(data):
            title = (filename or b"")[:1024].decode(errors="replace") or _unnamed(len(self._images))
            self._images.append(Upload(title, data))
        elif len(data) > MAX_FIELD_BYTES:
            raise BadBody("a form field is too long to be an option: send an image as a file part")
        else:
            self._fields.append(
                ((name or b"").decode(errors="replace"), data.decode(errors="replace"))
            )
        _require_count(len(self._images), self._max_images)
        if self._parts - len(self._images) > MAX_FIELDS:
            raise TooLarge(f"a form may hold at most {MAX_FIELDS} fields besides its images")
