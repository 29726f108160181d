"""`gad-yolo verify`."""

from typing import Any

import click

from gad_yolo.backends.proof import prove
from gad_yolo.backends.selection import describe_failure, open_backend, open_model
from gad_yolo.backends.survey import host_targets
from gad_yolo.commands.flags import (
    json_flag,
    model_flag,
    print_json,
    print_table,
    record_flags,
    take,
)
from gad_yolo.settings import RuntimeSettings


@click.command()
@model_flag
@record_flags(RuntimeSettings)
@json_flag
def command(model: str, as_json: bool, **flags: Any) -> None:
    """Run the probes and the known answer on every back end of this host.

    The exit code is 1 if any of them fails.
    """
    settings = take(RuntimeSettings, flags)
    opened = open_model(model, settings.model_repo)
    reports: list[dict[str, Any]] = []
    for target in host_targets(opened, settings.target):
        checks, failure = [], None
        try:
            checks = prove(open_backend(opened, target, settings.tuning), opened)
        except Exception as error:
            failure = describe_failure(error)
        listed = [{**vars(check), "passed": check.passed} for check in checks]
        passed = failure is None and all(check.passed for check in checks)
        reports.append({**vars(target), "passed": passed, "failure": failure, "checks": listed})
    if as_json:
        print_json({"model": f"{opened.name}:{opened.version}", "backends": reports})
    else:
        print_table(
            [
                {key: report[key] for key in ("backend", "device", "precision")} | check
                for report in reports
                for check in report["checks"] or [{"name": report["failure"], "passed": False}]
            ]
        )
    if not all(report["passed"] for report in reports):
        raise SystemExit(1)
