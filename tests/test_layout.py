"""The rules of docs/architecture.md: imports point one way, and the backend needs only Python 3.9's own library."""

import ast
import graphlib
import re
import sys
from pathlib import Path

import pytest

from pgkeras.columns.registry import EXTRA_KINDS, FEATURE_KINDS, GROUP_KEY_KIND, TARGET_KINDS
from pgkeras.tasks.registry import TASKS

KINDS = (*FEATURE_KINDS, *TARGET_KINDS)
PACKAGE = Path(__file__).parent.parent / "plpython" / "pgkeras"
LAYERS = {
    "api": {"entry", "tasks", "engine", "sources", "db", "spec"},
    "madlib": {"entry", "engine", "sources", "db", "spec"},
    "tasks": {"engine", "sources", "db", "spec"},
    "engine": {"entry", "sources", "db", "spec"},
    "sources": {"db", "spec"},
    "entry": {"db", "spec"},
    "db": {"spec"},
    "spec": set(),
    "worker": {"spec"},
    "cli": {"db", "spec"},
}
"""What each may import, besides itself and the shared modules at the top of the package, which import no layer."""
ENGINE_LAYERS = {
    "fitting": {"driver", "packing"},
    "serving": {"embedding", "driver", "site", "packing", "columns", "readings", "survey"},
    "driver": {"site", "packing", "columns", "survey"},
    "embedding": {"site", "packing"},
    "blocks": {"site"},
    "spellings": set(),
    "site": set(),
    "packing": {"columns", "readings", "survey"},
    "columns": {"site", "readings", "survey"},
    "readings": {"survey"},
    "survey": set(),
}


def name_of(path):
    return ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")


def part(module, depth):
    """part("pgkeras.engine.site.steps", 2) is "site". In a kind, task or network, a file's name gives its layer."""
    names = module.split(".")
    if names[:2] in (["pgkeras", "columns"], ["pgkeras", "tasks"], ["pgkeras", "networks"]):
        in_backend = "engine" if names[1] == "columns" else "tasks"
        layer = in_backend if "backend" in names else "worker" if "worker" in names else "spec"
        names.insert(1, layer)
    elif names[:3] == ["pgkeras", "sources", "readings"]:
        names[1] = "engine" if "backend" in names else "spec"
    return [*names, None, None][depth]


def runs_in_the_backend(module):
    return part(module, 1) not in ("worker", "cli")


TREES = {
    name_of(path): ast.parse(path.read_text(), feature_version=(3, 11 if part(name_of(path), 1) == "worker" else 9))
    for path in PACKAGE.rglob("*.py")
}


def imports(tree):
    """Wherever they stand: those inside a function, or only for the type checker, count too."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, "imports are absolute"
            for alias in node.names:
                submodule = f"{node.module}.{alias.name}"
                yield submodule if submodule in TREES else node.module


def modules_run_by(importer, tree):
    """What it imports from pgkeras, and the packages round those, unless it is inside them already."""
    found = set(imports(tree)) & TREES.keys()
    packages = {package for package in TREES for module in found if module.startswith(f"{package}.")}
    packages -= {"pgkeras.sources"}  # It holds only a docstring, and its folder readings/ has layers of its own.
    return found | {package for package in packages if not f"{importer}.".startswith(f"{package}.")}


GRAPH = {module: modules_run_by(module, tree) for module, tree in TREES.items()}


def forbidden_imports(graph, layers, depth):
    found = []
    for importer, modules in graph.items():
        own = part(importer, depth)
        forbidden = layers.keys() - layers.get(own, set()) - {own}
        found += [f"{importer} imports {module}" for module in sorted(modules) if part(module, depth) in forbidden]
    return found


def cycle_in(graph):
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        return error.args[1]
    return None


def test_imports_point_one_way():
    folders = {part(module, 1) for module in TREES if part(module, 2)}
    assert folders == LAYERS.keys() - {"entry"}
    assert forbidden_imports(GRAPH, LAYERS, depth=1) == []


def test_imports_point_one_way_inside_the_engine():
    engine = {module for module in TREES if part(module, 1) == "engine" and part(module, 2)}
    assert {part(module, 2) for module in engine} == ENGINE_LAYERS.keys()
    assert forbidden_imports({module: GRAPH[module] & engine for module in engine}, ENGINE_LAYERS, depth=2) == []


def test_no_modules_import_each_other_in_a_cycle():
    assert cycle_in(GRAPH) is None


@pytest.mark.parametrize(
    "source",
    [
        "def late():\n    from pgkeras.engine.driver import cluster",
        "if TYPE_CHECKING:\n    from pgkeras.engine.driver.cluster import Cluster",
    ],
)
def test_a_hidden_import_is_caught(source):
    module = "pgkeras.db.session"
    graph = {**GRAPH, module: modules_run_by(module, ast.parse(source))}
    assert module in cycle_in(graph)
    assert f"{module} imports pgkeras.engine.driver.cluster" in forbidden_imports(graph, LAYERS, depth=1)


@pytest.mark.parametrize(
    ("importer", "imported"), [("backend", "worker"), ("worker", "backend"), ("spec", "backend"), ("spec", "worker")]
)
def test_a_kind_that_crosses_the_process_boundary_is_caught(importer, imported):
    graph = {f"pgkeras.columns.number.{importer}": {f"pgkeras.columns.number.{imported}"}}
    assert forbidden_imports(graph, LAYERS, depth=1)


def test_each_kind_is_one_folder_with_a_file_for_each_process():
    folders = {path.parent.name for path in PACKAGE.glob("columns/*/spec.py")}
    assert folders == {*KINDS, *EXTRA_KINDS, GROUP_KEY_KIND}
    for kind in folders:
        assert {path.stem for path in PACKAGE.glob(f"columns/{kind}/*.py")} == {"__init__", "spec", "backend", "worker"}


def test_each_task_is_one_folder_with_a_task_for_each_process():
    for process in ("backend", "worker"):
        assert {path.parents[1].name for path in PACKAGE.glob(f"tasks/*/{process}/task.py")} == set(TASKS)


def test_only_the_sql_functions_import_a_task_by_name():
    named = re.compile(rf"pgkeras\.tasks\.({'|'.join(TASKS)})\b")
    importers = {module for module, modules in GRAPH.items() if any(map(named.match, modules))}
    assert {module for module in importers if not named.match(module) and part(module, 1) != "api"} == set()


def test_only_db_asks_whether_the_coordinator_is_busy():
    assert {part(module, 1) for module, modules in GRAPH.items() if "pgkeras.db.coordinator" in modules} == {"db"}


def kind_tests(module, tree):
    """The calls of isinstance or issubclass that name a class from the folder of another kind."""
    foreign = {
        alias.asname or alias.name
        for node in ast.walk(tree)
        if isinstance(node, ast.ImportFrom)
        and re.match(rf"pgkeras\.columns\.({'|'.join(KINDS)}|\w+\.regression)\b", node.module)
        and node.module.split(".")[:3] != module.split(".")[:3]
        for alias in node.names
    }
    return [
        f"{module}: {ast.unparse(node)}"
        for node in ast.walk(tree)
        if isinstance(node, ast.Call)
        and ast.unparse(node.func) in ("isinstance", "issubclass")
        and foreign & {name.id for name in ast.walk(node.args[1]) if isinstance(name, ast.Name)}
    ]


def test_no_code_outside_a_kind_s_folder_tests_for_that_kind():
    assert [found for module, tree in TREES.items() for found in kind_tests(module, tree)] == []
    sample = ast.parse("from pgkeras.columns.text.spec import Text\nisinstance(feature, (int, Text))")
    assert kind_tests("pgkeras.api.fit", sample) and not kind_tests("pgkeras.columns.text.worker", sample)


def test_the_backend_imports_only_the_standard_library():
    used = {part(name, 0) for module, tree in TREES.items() if runs_in_the_backend(module) for name in imports(tree)}
    assert used - sys.stdlib_module_names == {"pgkeras"}


def test_only_the_dialect_writes_greenplum_s_sql():
    greenplum_sql = re.compile(r"\bgp_[a-z]|\bDISTRIBUTED\b")
    writers = {
        module
        for module, tree in TREES.items()
        if runs_in_the_backend(module) and greenplum_sql.search(ast.unparse(tree))
    }
    assert writers == {"pgkeras.db.dialect", "pgkeras.db.readers"}  # The second names a variable in C.
