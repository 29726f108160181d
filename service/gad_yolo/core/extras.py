"""Optional dependencies, and the extra that installs each."""

import contextlib
from collections.abc import Iterator

from gad_yolo.core.errors import MissingExtra


@contextlib.contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Wrap imports in this, so that a missing package becomes one line that names the cure."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtra(
            f"{error.name} is not installed: this needs the {extra!r} extra, "
            f'as in pip install ".[{extra}]"'
        ) from None
