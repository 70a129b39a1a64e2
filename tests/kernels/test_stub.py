"""The stubs name exactly what the built modules export."""

import ast
import inspect
from pathlib import Path

import pytest

from fastmeda import _native


def parse(name):
    return ast.parse(Path(_native.__file__).with_name(name).read_text()).body


def declared(body):
    """Each public name, with a function's parameters or a class's own declarations."""
    found = {}
    for node in body:
        if isinstance(node, ast.FunctionDef):
            found[node.name] = [argument.arg for argument in node.args.args if argument.arg != "self"]
        elif isinstance(node, ast.ClassDef):
            found[node.name] = declared(node.body)
        elif isinstance(node, ast.AnnAssign):
            found[node.target.id] = None
        elif isinstance(node, ast.Assign):
            found[node.targets[0].id] = None
    return {name: value for name, value in found.items() if not name.startswith("_")}


def exported(owner):
    """The same, of a built module or class."""
    found = {}
    for name, value in vars(owner).items():
        if name.startswith("_") or inspect.ismodule(value) or type(value).__name__ == "GramKind":
            continue
        if name == "GramKind":
            found[name] = dict.fromkeys(value.__members__)
        elif inspect.isclass(value) and value.__module__ == owner.__name__:
            found[name] = exported(value)
        elif inspect.isroutine(value):
            found[name] = [parameter for parameter in inspect.signature(value).parameters if parameter != "self"]
        else:
            found[name] = None
    return found


@pytest.mark.parametrize("bits", [32, 64])
def test_kernels(isa, bits):
    stub = declared(parse("__init__.pyi"))
    assert exported(getattr(_native, f"float{bits}")) == stub["Kernels"] | stub[f"Float{bits}Kernels"]


def test_probe():
    assert exported(_native.probe) == declared(parse("probe.pyi"))
