"""An evaluation as CSV, JSON and one self-contained HTML page."""

import base64
from collections.abc import Sequence
from html import escape
from pathlib import Path

from msumlp.evaluation.results import METRICS, CaseResult, Evaluation
from msumlp.files import write_csv, write_text
from msumlp.records import from_json, read_json, to_json

STYLE = (
    "body{font:15px sans-serif;max-width:60em;margin:2em auto;color:#222}table{border-collapse:collapse}"
    "td,th{padding:.25em .9em;border-bottom:1px solid #ddd;text-align:left}figure{margin:1em 0}"
)


def write_report(folder: Path, result: Evaluation) -> Path:
    header = ["case", "label", "Dice", f"HD95 ({result.distance_unit})", "surface Dice", "volume error (%)"]
    rows = [
        [case.name, name, *(_cell(getattr(metrics, m), metrics.dice is not None) for m in METRICS)]
        for case in result.cases
        for name, metrics in case.labels.items()
    ]
    write_csv(folder / "cases.csv", [header, *rows])
    write_text(folder / "scores.json", to_json(result.as_json(), indent=1))
    summary = [
        [label or "all labels", *(_with_interval(result, m, label) for m in METRICS)]
        for label in [*result.labels, None]
    ]
    dice = {case.name: case.mean("dice") or 0 for case in result.cases}
    figures = "".join(
        f'<figure><img alt="" src="data:image/png;base64,{base64.b64encode(png).decode()}">'
        f"<figcaption>{escape(name)}: Dice {dice[name]:.3f}</figcaption></figure>"
        for name, png in result.pictures.items()
    )
    write_text(
        folder / "report.html",
        f'<!doctype html><html lang="en"><meta charset="utf-8">'
        f"<title>{escape(result.model)}</title><style>{STYLE}</style>"
        f"<h1>{escape(result.model)} on {len(result.cases)} cases</h1>"
        f"<p>Means, with 95% confidence intervals over patients.</p>{_table(header[1:], summary)}"
        + "".join(f"<p><b>{escape(caveat)}</b></p>" for caveat in result.caveats)
        + f"<h2>Worst cases</h2><p>The reference is on the left, the model's result on the right.</p>{figures}"
        f"<h2>All cases</h2>{_table(header, rows)}</html>",
    )
    return folder / "report.html"


def read_report(folder: Path) -> Evaluation:
    content = read_json(folder / "scores.json")
    cases = from_json(list[CaseResult], content["cases"], folder / "scores.json")
    return Evaluation(content["model"], list(content["labels"]), cases, content["distance_unit"], content["caveats"])


def _cell(value: float | None, present: bool) -> object:
    return round(value, 4) if value is not None else "" if present else "not present"


def _with_interval(result: Evaluation, metric: str, label: str | None) -> str:
    mean, interval = result.mean(metric, label), result.interval(metric, label)
    if mean is None:
        return "not present"
    return f"{mean:.3f} ({interval[0]:.3f} to {interval[1]:.3f})" if interval else f"{mean:.3f}"


def _table(header: Sequence[object], rows: Sequence[Sequence[object]]) -> str:
    def row(cells: Sequence[object], tag: str) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(str(cell))}</{tag}>" for cell in cells) + "</tr>"

    return f"<table>{row(header, 'th')}{''.join(row(cells, 'td') for cells in rows)}</table>"
