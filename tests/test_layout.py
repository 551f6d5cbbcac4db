"""The rules of docs/architecture.md: imports point one way, and the backend needs only Python 3.9's own library."""

import ast
import sys
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parent.parent / "plpython" / "pgkeras"
MAY_IMPORT = {
    "api": {"api", "engine", "db", "spec"},
    "madlib": {"madlib", "engine", "db", "spec"},
    "engine": {"engine", "db", "spec"},
    "db": {"db", "spec"},
    "spec": {"spec"},
    "worker": {"worker", "spec"},
}


def imports(path):
    for node in ast.walk(ast.parse(path.read_text(), feature_version=(3, 11 if "worker" in path.parts else 9))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


@pytest.mark.parametrize("layer", MAY_IMPORT)
def test_imports_point_one_way(layer):
    used = {
        name[1]
        for path in (PACKAGE / layer).rglob("*.py")
        for name in imports(path)
        if name[0] == "pgkeras" and name[1:]
    }
    assert layer in used
    assert used & {*MAY_IMPORT, "cli"} <= MAY_IMPORT[layer]


def test_the_backend_imports_only_the_standard_library():
    backend = [path for path in PACKAGE.rglob("*.py") if not {"worker", "cli"} & set(path.relative_to(PACKAGE).parts)]
    assert {name[0] for path in backend for name in imports(path)} - sys.stdlib_module_names == {"pgkeras"}
