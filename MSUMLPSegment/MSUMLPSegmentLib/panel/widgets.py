"""Small makers of the widgets that the sections share."""

from collections.abc import Callable, Sequence
from typing import Any

import ctk
import qt
import slicer

SETTINGS_GROUP = "MSUMLPSegment"


def setting(name: str) -> str:
    return str(qt.QSettings().value(f"{SETTINGS_GROUP}/{name}", ""))


def text_label(text: str = "") -> Any:
    """Never read as markup, whatever a name in it looks like."""
    label = qt.QLabel()
    label.textFormat = qt.Qt.PlainText
    label.wordWrap = True
    label.textInteractionFlags = qt.Qt.TextSelectableByMouse
    label.text = text
    return label


def row(*widgets: Any) -> Any:
    holder = qt.QWidget()
    layout = qt.QHBoxLayout(holder)
    layout.setContentsMargins(0, 0, 0, 0)
    for widget in widgets:
        layout.addWidget(widget)
    return holder


def combo_box() -> Any:
    """One that a long entry does not widen the panel for."""
    combo = qt.QComboBox()
    combo.sizeAdjustPolicy = qt.QComboBox.AdjustToMinimumContentsLengthWithIcon
    return combo


def set_items(combo: Any, items: dict[str, str], chosen: str | None = None) -> None:
    """`items` has the text of each key. Signals nothing, and keeps the choice if none is given."""
    chosen = combo.currentData if chosen is None else chosen
    was_blocked = combo.blockSignals(True)
    if [(combo.itemData(n), combo.itemText(n)) for n in range(combo.count)] != list(items.items()):
        combo.clear()
        for key, text in items.items():
            combo.addItem(text, key)
    combo.currentIndex = list(items).index(chosen) if chosen in items else 0
    combo.blockSignals(was_blocked)


def set_checked(button: Any, checked: bool) -> None:
    was_blocked = button.blockSignals(True)
    button.checked = checked
    button.blockSignals(was_blocked)


def set_value(box: Any, value: float, maximum: float | None = None) -> None:
    was_blocked = box.blockSignals(True)
    if maximum is not None:
        box.maximum = maximum
    if box.value != value:  # setting it again would disturb typing
        box.value = value
    box.blockSignals(was_blocked)


def node_picker(node_type: str, none_text: str) -> Any:
    picker = slicer.qMRMLNodeComboBox()
    picker.nodeTypes = [node_type]
    picker.hideChildNodeTypes = ["vtkMRMLLabelMapVolumeNode"]
    picker.noneEnabled = True
    picker.noneDisplay = none_text
    picker.addEnabled = False
    picker.removeEnabled = False
    picker.setMRMLScene(slicer.mrmlScene)
    return picker


def path_picker(key: str, folders: bool = True, on_change: Callable[[], None] | None = None) -> Any:
    """Remembers its path between sessions, in the settings rather than in a scene that may be passed on."""
    picker = ctk.ctkPathLineEdit()
    picker.filters = ctk.ctkPathLineEdit.Dirs if folders else ctk.ctkPathLineEdit.Files
    picker.showHistoryButton = False
    picker.currentPath = setting(key)
    picker.connect("currentPathChanged(QString)", lambda path: qt.QSettings().setValue(f"{SETTINGS_GROUP}/{key}", path))
    if on_change:
        picker.connect("currentPathChanged(QString)", on_change)
    return picker


def spin_box(low: int, high: int, value: int, suffix: str = "") -> Any:
    box = qt.QSpinBox()
    box.setRange(low, high)
    box.value = value
    box.suffix = suffix
    return box


def table(headers: Sequence[str]) -> Any:
    widget = qt.QTableWidget()
    widget.columnCount = len(headers)
    widget.setHorizontalHeaderLabels(list(headers))
    widget.editTriggers = qt.QAbstractItemView.NoEditTriggers
    widget.selectionBehavior = qt.QAbstractItemView.SelectRows
    widget.selectionMode = qt.QAbstractItemView.SingleSelection
    widget.showGrid = False
    widget.alternatingRowColors = True
    widget.verticalHeader().hide()
    widget.verticalHeader().defaultSectionSize = widget.fontMetrics().height() + 8
    widget.horizontalHeader().setSectionResizeMode(qt.QHeaderView.ResizeToContents)
    widget.horizontalHeader().stretchLastSection = True
    return widget


def fill_table(widget: Any, rows: Sequence[Sequence[str]], colors: Sequence[tuple[int, int, int]] = ()) -> None:
    widget.rowCount = len(rows)
    for number, cells in enumerate(rows):
        for column, text in enumerate(cells):
            item = qt.QTableWidgetItem(text)
            if column == 0 and colors:
                item.setData(qt.Qt.DecorationRole, qt.QColor(*colors[number]))
            widget.setItem(number, column, item)
    shown = min(len(rows), 8) + 1.25
    widget.setFixedHeight(int(shown * widget.verticalHeader().defaultSectionSize) + 4)
    widget.visible = bool(rows)


def timer(milliseconds: int, action: Callable[[], None], once: bool = True) -> Any:
    clock = qt.QTimer()
    clock.setSingleShot(once)
    clock.interval = milliseconds
    clock.connect("timeout()", action)
    return clock
