"""Flags that commands share. Those of a settings record are made from its fields."""

import json
import typing
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import click
from pydantic import BaseModel
from tabulate import tabulate

from gad_yolo.core.repository import DEFAULT_MODEL
from gad_yolo.core.validation import parse

M = TypeVar("M", bound=BaseModel)
F = TypeVar("F", bound=Callable[..., Any])

json_flag = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
model_flag = click.option(
    "--model",
    default=DEFAULT_MODEL,
    show_default=True,
    help="name, name:version, a model's folder or a checkpoint.",
)


class _CommaList(click.types.StringParamType):
    envvar_list_splitter = ","


def record_flags(
    kind: type[BaseModel], only: Sequence[str] = (), environment: bool = True
) -> Callable[[F], F]:
    """A flag for each field. Values arrive as text, or not at all, and `take` checks them."""

    def decorate(function: F) -> F:
        for name, field in reversed(kind.model_fields.items()):
            if only and name not in only:
                continue
            is_flag, repeats = (
                field.annotation is bool,
                typing.get_origin(field.annotation) is tuple,
            )
            default = ",".join(field.default) if repeats else field.default
            function = click.option(
                f"--{name.replace('_', '-')}",
                type=None if is_flag else _CommaList(),
                metavar=None if is_flag else "VALUE",
                is_flag=is_flag,
                multiple=repeats,
                envvar=f"GAD_YOLO_{name.upper()}" if environment else None,
                help=f"{field.description}" + (f"  [default: {default}]" if default else ""),
            )(function)
        return function

    return decorate


def take(kind: type[M], flags: dict[str, Any]) -> M:
    given = {name: flags.get(name) for name in kind.model_fields}
    return parse(kind, {name: value for name, value in given.items() if value not in (None, ())})


def print_json(value: Any) -> None:
    click.echo(json.dumps(value, indent=2))


def print_table(rows: Sequence[dict[str, Any]]) -> None:
    """Markdown, which reads well in a terminal too."""
    click.echo(tabulate(rows, "keys", "github", missingval="-", floatfmt=".4g"))
