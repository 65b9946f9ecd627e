"""The host must behave, and fail, as PythonQt does."""

import gc
import sys
import weakref

import pytest

from host import pythonqt
from host.driver import slicer

qt = sys.modules["qt"]


def test_properties_are_values_and_cannot_be_called():
    button, combo = qt.QPushButton("a"), qt.QComboBox()
    combo.addItem("x", [1, 2])
    assert (button.text, combo.count, combo.currentData) == ("a", 1, (1, 2))
    for value in (button.text, combo.currentIndex):
        with pytest.raises(TypeError):
            value()


def test_assignment_takes_effect_and_plain_methods_work():
    button = qt.QPushButton()
    button.enabled = False
    button.setText("b")
    assert not button.isEnabled() and button.property("text") == "b" and qt.QTableWidgetItem("c").text() == "c"
    assert qt.QProcess().state() == qt.QProcess.NotRunning and qt.QProcess().exitCode() == 0


def test_what_pythonqt_refuses():
    with pytest.raises(AttributeError):
        qt.QWidget().mine = 1
    with pytest.raises(ValueError, match="keyword"):
        qt.QPushButton(text="a")
    with pytest.raises(TypeError):
        bytes(qt.QByteArray(b"a"))
    assert qt.QByteArray(b"a").data() == b"a"
    pythonqt.sip.delete(pythonqt.unwrap(widget := qt.QWidget()))
    with pytest.raises(ValueError, match="destroyed"):
        widget.show()


def test_connections_by_signature_keep_their_owner_and_a_misspelt_one_is_false():
    class Owner:
        def slot(self):
            calls.append(1)

    button, owner, calls = qt.QPushButton(), Owner(), []
    assert button.connect("clicked()", owner.slot) and not button.connect("clikced()", owner.slot)
    assert pythonqt.misspelt.pop() == "clikced()"
    alive = weakref.ref(owner)
    del owner
    gc.collect()
    button.click()
    assert alive() and calls == [1]


def test_finished_passes_the_exit_code_only():
    process, heard = qt.QProcess(), []
    process.finished.connect(lambda *arguments: heard.append(arguments))
    process.start(sys.executable, ["-c", "raise SystemExit(3)"])
    process.waitForFinished()
    assert heard == [(3,)]


def test_a_slots_exception_goes_to_the_hook(monkeypatch):
    button, heard = qt.QPushButton(), []
    monkeypatch.setattr(sys, "excepthook", lambda kind, *_: heard.append(kind))
    button.connect("clicked()", lambda: 1 / 0)
    button.click()
    slicer.app.processEvents()
    assert heard == [ZeroDivisionError]
