"""PyQt5 made to behave, and to fail, as Slicer's PythonQt does."""

import inspect
import types

from PyQt5 import QtCore, QtGui, QtWidgets, sip

_connections = []  # a PythonQt connection keeps its slot, and so the slot's owner, alive
_KNOWN_TYPES = {"vtkMRMLNode*": "PyQt_PyObject"}


def wrap(value):
    if isinstance(value, QtCore.QObject):
        if not hasattr(value, "_wrapper"):
            value._wrapper = Wrapper(value)
        return value._wrapper
    if isinstance(value, sip.simplewrapper):
        return Wrapper(value)
    return tuple(map(wrap, value)) if isinstance(value, list) else value


def unwrap(value):
    if isinstance(value, Wrapper):
        if sip.isdeleted(value._target):
            raise ValueError(f"Trying to use a destroyed {type(value._target).__name__} object")
        return value._target
    return list(map(unwrap, value)) if isinstance(value, list | tuple) else value


def _callable(function):
    def call(*arguments, **keywords):
        if keywords:
            raise ValueError("PythonQt takes no keyword arguments")
        return wrap(function(*map(unwrap, arguments)))

    return call


def _connect(signal, slot, limit=None):
    """A slot gets as many of the signal's arguments as it takes, defaults included."""
    parameters = inspect.signature(slot).parameters.values()
    count = None if any(p.kind == p.VAR_POSITIONAL for p in parameters) else len(parameters)

    def relay(*arguments):
        slot(*map(wrap, arguments[:limit][:count]))

    _connections.append(slot)
    signal.connect(relay)
    return True


class Wrapper:
    __slots__ = ("_target",)

    def __init__(self, target):
        object.__setattr__(self, "_target", target)

    def _property(self, name):
        target = unwrap(self)
        if isinstance(target, QtCore.QObject) and (index := target.metaObject().indexOfProperty(name)) >= 0:
            return target.metaObject().property(index)
        return None

    def __getattr__(self, name):
        target = unwrap(self)
        if self._property(name):
            return wrap(target.property(name))
        if name.startswith(("_", "host_")):
            raise AttributeError(name)
        member = getattr(target, name)
        if isinstance(member, QtCore.pyqtBoundSignal):
            return types.SimpleNamespace(connect=lambda slot: _connect(member, slot, 1 if name == "finished" else None))
        return _callable(member) if callable(member) else wrap(member)

    def __setattr__(self, name, value):
        known = self._property(name)
        if not (known and known.isWritable()):
            raise AttributeError(f"'{name}' does not exist on {type(self._target).__name__}, or is read-only")
        if not self._target.setProperty(name, unwrap(value)):
            raise AttributeError(f"Property '{name}' does not accept {value!r}")

    def __bool__(self):
        return not sip.isdeleted(self._target)

    def connect(self, signature, slot):
        """Returns False for a signal that does not exist; `misspelt` lets tests notice."""
        for slicer_type, pyqt_type in _KNOWN_TYPES.items():
            signature = signature.replace(slicer_type, pyqt_type)
        target = unwrap(self)
        if target.metaObject().indexOfSignal(QtCore.QMetaObject.normalizedSignature(signature).data().decode()) < 0:
            misspelt.append(signature)
            return False
        name, _, arguments = signature.rstrip(")").partition("(")
        return _connect(getattr(target, name), slot, len(arguments.split(",")) if arguments else 0)


misspelt = []


class WrappedClass:
    def __init__(self, kind):
        self._kind = kind

    def __call__(self, *arguments, **keywords):
        return _callable(self._kind)(*arguments, **keywords)

    def __getattr__(self, name):
        member = getattr(self._kind, name)
        return _callable(member) if callable(member) else member


class FileDialog:
    """Answers from a queue that the test fills. PythonQt returns the name alone, where PyQt adds the filter."""

    answers = []  # noqa: RUF012

    @classmethod
    def getSaveFileName(cls, parent, caption, folder, kinds):
        return str(cls.answers.pop(0))

    getOpenFileName = getSaveFileName


def qt_module():
    def find(name):
        if name == "QFileDialog":
            return FileDialog
        for module in (QtCore, QtGui, QtWidgets):
            if name.startswith("Q") and hasattr(module, name):
                return QtCore.Qt if name == "Qt" else WrappedClass(getattr(module, name))
        raise AttributeError(name)

    module = types.ModuleType("qt")
    module.__getattr__ = find
    return module
