"""Collecting the user's clicks and scribbles from the views."""

from collections.abc import Callable
from typing import Any

import numpy as np

from MSUMLPSegmentLib.panel import widgets
from MSUMLPSegmentLib.scene import markups

COLORS = {True: (0.25, 0.85, 0.35), False: (0.95, 0.25, 0.25)}


class Clicks:
    def __init__(self, on_stroke: Callable[[np.ndarray, bool], None], on_end: Callable[[], None]) -> None:
        self.on_stroke, self.on_end = on_stroke, on_end
        self.node: Any = None
        self.including = True
        self._observers: list[tuple[Any, int]] = []
        # The view is still handling the click when the node tells of it, so points are taken a moment later.
        self._later = widgets.timer(0, self._collect)

    def start(self, including: bool, scribble: bool) -> None:
        self.stop()
        self.including = including
        self.node = markups.start_placing(markups.CURVE if scribble else markups.POINTS, COLORS[including])
        interaction = markups.interaction()
        events = [
            (self.node, self.node.PointPositionDefinedEvent),
            (interaction, interaction.InteractionModeChangedEvent),
        ]
        self._observers = [
            (source, source.AddObserver(event, lambda *_: self._later.start())) for source, event in events
        ]

    def stop(self) -> None:
        for source, observer in self._observers:
            source.RemoveObserver(observer)
        node, self.node, self._observers = self.node, None, []
        if node:
            markups.stop_placing(node)

    def _collect(self) -> None:
        if not (node := self.node):
            return
        placing, scribbling = markups.is_placing(node), node.IsA(markups.CURVE)
        strokes = [] if placing and scribbling else markups.take_strokes(node)
        if not placing and scribbling and strokes:  # a right click ends the scribble; a second one ends the tool
            markups.resume_placing(node)
        elif not placing:
            self.stop()
            self.on_end()
        for stroke in strokes:
            self.on_stroke(stroke, self.including)
