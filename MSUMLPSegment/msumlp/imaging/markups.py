"""Slicer's markups JSON: ROIs, points and curves, in RAS millimetres."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from msumlp.errors import MsumlpError
from msumlp.imaging.grid import LPS_TO_RAS, Grid
from msumlp.imaging.image import roi_grid
from msumlp.records import from_json, read_json

MAX_POINTS = 10_000
MM_PER_UNIT = {"mm": 1.0, "um": 0.001}


@dataclass(frozen=True, eq=False)
class Stroke:
    """A click, or a scribble through several points."""

    name: str
    points: np.ndarray


def read_roi(path: Path) -> Grid:
    rois = [markup for markup in _markups(path) if markup.get("type") == "ROI"]
    if len(rois) != 1:
        raise MsumlpError(f"{path} should hold one ROI, and holds {len(rois)}.")
    roi, to_ras = rois[0], _to_ras(rois[0], path)
    centre, size = (_numbers(roi.get(field), 3, field, path) for field in ("center", "size"))
    axes = _numbers(roi.get("orientation", np.eye(3).ravel().tolist()), 9, "orientation", path).reshape(3, 3)
    if size.min() <= 0 or abs(np.linalg.det(axes)) < 0.5:
        raise MsumlpError(f"{path}: the ROI needs a size above 0 and three perpendicular axes.")
    return roi_grid(to_ras @ centre, to_ras @ axes, size)


def read_strokes(path: Path) -> list[Stroke]:
    """A curve is one stroke, named as its points are, less the number that Slicer appends to each."""
    strokes, count = [], 0
    for markup in _markups(path):
        to_ras = _to_ras(markup, path)
        points = from_json(list[dict[str, Any]], markup.get("controlPoints", []), f"{path}, 'controlPoints'")
        points = [point for point in points if point.get("positionStatus", "defined") == "defined"]
        if (count := count + len(points)) > MAX_POINTS:
            raise MsumlpError(f"{path} has more than the limit of {MAX_POINTS:,} points.")
        names = [str(point.get("label", "")).strip() for point in points]
        positions = np.array([to_ras @ _numbers(point.get("position"), 3, "position", path) for point in points])
        if points and markup.get("type") in ("Curve", "ClosedCurve", "Line"):
            closing = positions[:1] if markup["type"] == "ClosedCurve" else positions[:0]
            strokes.append(Stroke(names[0], np.concatenate([positions, closing])))
        else:
            strokes += [Stroke(name, position[None]) for name, position in zip(names, positions, strict=True)]
    if not strokes:
        raise MsumlpError(f"{path} holds no placed points.")
    return strokes


def _markups(path: Path) -> list[dict[str, Any]]:
    return from_json(list[dict[str, Any]], read_json(path).get("markups"), f"{path}, 'markups'")


def _to_ras(markup: dict[str, Any], path: Path) -> np.ndarray:
    system, unit = str(markup.get("coordinateSystem", "LPS")).strip().upper(), markup.get("coordinateUnits", "mm")
    unit = str(unit[0] if isinstance(unit, list) and unit else unit).strip()
    if system not in ("LPS", "RAS") or unit not in MM_PER_UNIT:
        raise MsumlpError(f"{path}: coordinates must be LPS or RAS, in mm or um, not {system} in {unit}.")
    return (LPS_TO_RAS[:3, :3] if system == "LPS" else np.eye(3)) * MM_PER_UNIT[unit]


def _numbers(value: Any, count: int, field: str, path: Path) -> np.ndarray:
    numbers = from_json(list[float], value, f"{path}, '{field}'")
    if len(numbers) != count:
        raise MsumlpError(f"{path}: '{field}' should have {count} numbers, and has {len(numbers)}.")
    return np.array(numbers)
