"""Typed records whose validation fails with one readable line."""

from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError

from gad_yolo.core.errors import BadOption, GadYoloError

M = TypeVar("M", bound=BaseModel)


class Record(BaseModel):
    """An immutable record that refuses unknown keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


def describe(error: ValidationError) -> str:
    """Name each bad key and its fault. Values are left out, since they may be secrets."""
    faults = []
    for fault in error.errors()[:5]:
        key = ".".join(str(part) for part in fault["loc"])[:80]
        if fault["type"] == "extra_forbidden":
            faults.append(f"unknown option {key!r}")
        else:
            message = fault["msg"].removeprefix("Value error, ")
            faults.append(f"{key}: {message}" if key else message)
    return "; ".join(faults)


def parse(kind: type[M], values: Any, where: str = "", fail: type[GadYoloError] = BadOption) -> M:
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        raise fail(f"{where}: {describe(error)}" if where else describe(error)) from None


class TextLoader(yaml.SafeLoader):
    """Leaves scalars as they were typed, so that `007`, `1:30` and `no` can be names.

    A key that appears twice is an error, rather than the silent loss of the first.
    """

    yaml_implicit_resolvers = {  # noqa: RUF012
        first: [pair for pair in pairs if pair[0].endswith((":null", ":merge"))]
        for first, pairs in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                problem = f"the key {key.value!r} appears twice"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            seen.add(str(key.value))
        return node


def read_yaml(path: Path, loader: type[yaml.SafeLoader] = yaml.SafeLoader) -> Any:
    """A fault is given by its line, without the line's text, which may hold a password."""
    try:
        return yaml.load(path.read_bytes(), loader)
    except OSError as error:
        raise BadOption(f"{path}: {error.strerror}") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise BadOption(f"{path}, line {line}: not valid YAML: {error.problem}") from None
    except yaml.YAMLError:
        raise BadOption(f"{path}: not a text file in UTF-8") from None
