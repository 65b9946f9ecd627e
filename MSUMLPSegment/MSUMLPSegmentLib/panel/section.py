"""What every section of the panel is made of."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import ctk
import qt
import slicer
from slicer.i18n import tr as _

from msumlp.errors import MsumlpError
from MSUMLPSegmentLib.panel import widgets
from MSUMLPSegmentLib.panel.bench import Bench
from MSUMLPSegmentLib.panel.status import Status

TYPING_PAUSE_MS = 800


class Section:
    def __init__(self, bench: Bench, title: str, collapsed: bool = True) -> None:
        self.bench, self.status = bench, Status()
        self.box = ctk.ctkCollapsibleButton()
        self.box.text = title
        self.form = qt.QFormLayout(self.box)
        self.form.fieldGrowthPolicy = qt.QFormLayout.AllNonFixedFieldsGrow
        self.build()
        self.box.collapsed = collapsed
        self.box.connect("contentsCollapsed(bool)", lambda: bench.changed())
        bench.listeners.append(lambda: self.status.attempt(self.refresh))

    def build(self) -> None:
        raise NotImplementedError

    def refresh(self) -> None:
        """Bring the widgets up to date with the bench."""

    def let_go(self) -> None:
        """Drop every hold on the scene and the views: the scene is closing, or the module is left."""

    def after_typing(self, action: Callable[[], None]) -> Callable[[], None]:
        """Returns what to call at each letter; `action` runs once the user has paused."""
        clock = widgets.timer(TYPING_PAUSE_MS, lambda: self.status.attempt(action) if self.bench.listeners else None)
        return lambda: clock.start()

    @property
    def shown(self) -> bool:
        return self.bench.active and not self.box.collapsed

    def button(self, text: str, action: Callable[[], Any], tip: str = "", checkable: bool = False) -> Any:
        button = qt.QPushButton(text)
        button.toolTip = tip
        button.checkable = checkable
        self.on(button, "clicked()", action)
        return button

    def on(self, widget: Any, signal: str, action: Callable[[], Any]) -> None:
        widget.connect(signal, lambda: self.status.attempt(action))

    def ask_where_to_save(self, name: str, kind: str, ending: str) -> Path | None:
        """The dialog has asked before overwriting only if the name that it returns is the one that we use."""
        chosen = qt.QFileDialog.getSaveFileName(
            slicer.util.mainWindow(), _("Save"), name + ending, f"{kind} (*{ending})"
        )
        if not chosen or chosen.lower().endswith(ending):
            return Path(chosen) if chosen else None
        if (path := Path(chosen + ending)).exists():
            raise MsumlpError(_("{path} exists already. Choose it in the dialog to replace it.").format(path=path))
        return path


def chosen_folder(picker: Any, what: str) -> Path:
    if not (text := picker.currentPath.strip().strip('"')):
        raise MsumlpError(_("Choose {what} first.").format(what=what))
    return Path(text).expanduser().absolute()


def require_present(*nodes: Any) -> None:
    if not all(slicer.mrmlScene.IsNodePresent(node) for node in nodes):
        raise MsumlpError(_("The scan or its segmentation was removed meanwhile, so the result was dropped."))
