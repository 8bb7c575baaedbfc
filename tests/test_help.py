"""Everything public has help, real types and examples that run."""

import ast
import collections
import doctest
import inspect
import re
from pathlib import Path

import pytest

import qpforms as qp

PUBLIC = {
    f"{module.__name__}.{name}": getattr(module, name)
    for module in (qp, qp.plot, qp.estimators)
    for name in module.__all__
    if callable(getattr(module, name))
}
CLASSES = {name: thing for name, thing in PUBLIC.items() if inspect.isclass(thing)}
METHODS = {
    f"{name}.{key}": member
    for name, cls in CLASSES.items()
    for key, member in inspect.getmembers(cls)
    if not key.startswith("_")
    and str(getattr(getattr(member, "fget", member), "__module__", "")).startswith("qpforms")
    and (inspect.isfunction(member) or isinstance(member, property))
}
CALLS = {name: thing for name, thing in (PUBLIC | METHODS).items() if inspect.isfunction(thing)}


@pytest.mark.parametrize("name", list(CALLS))
def test_a_call_documents_and_types_each_parameter(name):
    doc = inspect.getdoc(CALLS[name])
    for parameter in inspect.signature(CALLS[name]).parameters.values():
        if parameter.name != "self":
            assert re.search(rf"(?m)^(\*?\w+, )*\**{parameter.name}\b", doc), parameter.name
            is_cvxpys = name.startswith("qpforms.Problem.")
            assert is_cvxpys or "Any" not in str(parameter.annotation).replace("[typing.Any", "")


@pytest.mark.parametrize("name", list(CLASSES))
def test_a_class_documents_each_attribute_and_its_examples_run(name):
    cls = CLASSES[name]
    for field in inspect.get_annotations(cls):
        assert field.startswith("_") or re.search(rf"\b{field}\b", cls.__doc__), field
    assert all(member.__doc__ for key, member in METHODS.items() if key.startswith(f"{name}."))
    example = doctest.DocTestParser().get_doctest(cls.__doc__, {cls.__name__: cls}, name, None, 0)
    assert not doctest.DocTestRunner().run(example).failed


def test_no_two_classes_share_a_name():
    trees = (ast.parse(path.read_text("utf-8")) for path in Path(qp.__file__).parent.rglob("*.py"))
    names = [node.name for tree in trees for node in tree.body if isinstance(node, ast.ClassDef)]
    assert [name for name, count in collections.Counter(names).items() if count > 1] == []
