"""A camera's address, with its secrets held apart."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

SCHEMES = ("rtsp", "rtsps", "http", "https")
_VARIABLE = re.compile(r"\$\{(\w+)\}")
# People type passwords as they are, `@`, `/` and `#` included, so the last `@` ends the password.
_CREDENTIALS = re.compile(r"(\w+://)([^:/@]*)(?::(?!\d+/)(.*))?@([^@]*)", re.DOTALL)


@dataclass(frozen=True)
class Address:
    scheme: str
    """One of `SCHEMES`, or `file`."""
    location: str = field(repr=False)
    """The path, or the URL without user and password. It may hold a token, so it is not shown."""
    user: str | None = field(default=None, repr=False)
    password: str = field(default="", repr=False)

    @classmethod
    def parse(cls, text: str, folder: Path) -> "Address":
        """Fill in `${VAR}`. A relative path is relative to `folder`."""
        text = text.strip()
        if not (match := _CREDENTIALS.fullmatch(text)):
            text = _expand(text)
            match = _CREDENTIALS.fullmatch(text)
        user, password = None, ""
        if match:
            if re.search(r"@[\w.${}:\[\]-]+[/?]", match[3] or ""):
                raise ValueError("two places look like `@host/`: write the other @ as %40")
            text = match[1] + _expand(match[4])
            user, password = (_expand(unquote(part or "")) for part in match.group(2, 3))
        scheme, separator, rest = text.partition("://")
        if not separator or scheme.lower() == "file":
            return cls(
                "file", str(folder / Path(unquote(rest) if separator else text).expanduser())
            )
        if scheme.lower() not in SCHEMES:
            raise ValueError(f"expected a video file, or a URL of kind {', '.join(SCHEMES)}")
        try:
            parts = urlsplit(text)
            valid = bool(parts.hostname) and parts.port != 0
        except ValueError:
            valid = False
        if not valid:
            raise ValueError("the host or the port is not valid")
        return cls(scheme.lower(), f"{scheme.lower()}://{rest}", user, password)

    @property
    def with_credentials(self) -> str:
        if self.user is None:
            return self.location
        user, password = quote(self.user, safe=""), quote(self.password, safe="")
        return self.location.replace("://", f"://{user}:{password}@", 1)

    def redact(self, message: str) -> str:
        """Take out every URL, and the password wherever else it stands."""
        for url in (self.with_credentials, self.location):
            message = message.replace(url, "the camera")
        message = re.sub(r"\w+://\S+", "the camera", message)
        for secret in {self.password, quote(self.password, safe="")} - {""}:
            message = message.replace(secret, "***")
        return message


def _expand(text: str) -> str:
    def value(match: re.Match[str]) -> str:
        if match[1] not in os.environ:
            raise ValueError(f"the environment variable {match[1]} is not set")
        return os.environ[match[1]]

    return _VARIABLE.sub(value, text)
