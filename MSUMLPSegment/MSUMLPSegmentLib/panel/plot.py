"""A small line plot, painted inside the panel so that the user's view layout stays as it is."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import qt

WIDTH, HEIGHT, LEFT, BOTTOM, TOP = 380, 150, 38, 18, 20


@dataclass(frozen=True)
class Line:
    name: str
    color: tuple[int, int, int]
    points: Sequence[tuple[float, float]]


def draw_plot(
    label: Any, lines: Sequence[Line], x_text: str, marks: Sequence[float] = (), y_top: float | None = None
) -> None:
    points = [point for line in lines for point in line.points]
    label.visible = len(points) > 1
    if len(points) < 2:
        return
    x_top, y_top = max(x for x, _ in points) or 1, y_top or max(y for _, y in points) or 1

    def place(x: float, y: float) -> tuple[int, int]:
        return round(LEFT + x / x_top * (WIDTH - LEFT - 6)), round(
            HEIGHT - BOTTOM - min(y / y_top, 1) * (HEIGHT - BOTTOM - TOP)
        )

    pixmap, ink = qt.QPixmap(WIDTH, HEIGHT), label.palette.color(qt.QPalette.WindowText)
    pixmap.fill(qt.QColor(0, 0, 0, 0))
    painter = qt.QPainter()
    painter.begin(pixmap)
    painter.setRenderHint(qt.QPainter.Antialiasing)
    for share in (0, 0.5, 1):
        painter.setPen(qt.QColor(128, 128, 128, 90))
        painter.drawLine(*place(0, share * y_top), *place(x_top, share * y_top))
        painter.setPen(ink)
        painter.drawText(2, place(0, share * y_top)[1] + 4, f"{share * y_top:.3g}")
    end = x_text.format(f"{x_top:.3g}")
    painter.drawText(WIDTH - 6 - painter.fontMetrics().horizontalAdvance(end), HEIGHT - 3, end)
    for mark in marks:
        painter.drawLine(*place(mark, 0), *place(mark, y_top))
    left = LEFT
    for line in lines:
        pen = qt.QPen(qt.QColor(*line.color))
        pen.setWidth(2)
        painter.setPen(pen)
        painter.drawText(left, 13, line.name)
        left += painter.fontMetrics().horizontalAdvance(line.name) + 14
        for start, stop in zip(line.points, line.points[1:], strict=False):
            painter.drawLine(*place(*start), *place(*stop))
    painter.end()
    label.setPixmap(pixmap)
