"""The Python environments under a prefix. Each is named after its contents and built once."""

from __future__ import annotations

import sys
from pathlib import Path

import tomli
from uv import find_uv_bin

from pgkeras.cli.locations import SOURCE, build_once, fingerprint
from pgkeras.cli.process import run, say

PYTHON = "python=3.11"


def worker_python(prefix: Path, gpu: bool) -> Path:
    """Return a Python with only the worker's packages, since Keras imports every optional package that it finds."""
    requirements = _group("worker") + _group("gpu" if gpu else "cpu")
    return _environment(prefix, "worker", requirements, [], ["worker"]) / "bin" / "python"


def development_bin(prefix: Path, bench: bool = False) -> Path:
    requirements = _project()["project"]["dependencies"] + _group("worker") + _group("cpu") + _group("dev")
    name, constraints = "dev", ["command", "worker", "dev"]
    if bench:
        name, requirements, constraints = "bench", requirements + _group("bench"), [*constraints, "bench"]
    return _environment(prefix, name, requirements, _group("keras2") + _group("penguins"), constraints) / "bin"


def penguins_csv(prefix: Path) -> Path:
    return next(_environment(prefix, "penguins", [], _group("penguins"), []).rglob("penguins.csv"))


def install_conda_packages(prefix: Path, directory: Path, *specs: str) -> None:
    run(sys.executable, "-m", "pgkeras.cli.conda", directory, prefix / "cache" / "conda", *specs)
    # conda's Python lacks some bytecode, which the server's user cannot write. Each connection would compile it anew.
    for library in directory.glob("lib/python3.??"):
        run(
            directory / "bin" / "python",
            "-I",
            "-m",
            "compileall",
            "-q",
            "-x",
            "/tests?/|site-packages|lib2to3",
            library,
        )


def _project() -> dict:
    return tomli.loads((SOURCE / "pyproject.toml").read_text())


def _group(name: str) -> list[str]:
    return _project()["dependency-groups"][name]


def _base_python(prefix: Path) -> Path:
    def build(directory: Path) -> None:
        say(f"Installing {PYTHON} from conda-forge")
        install_conda_packages(prefix, directory, PYTHON)

    return build_once(prefix / "environments" / f"python-{fingerprint(PYTHON)}", build) / "bin" / "python"


def _environment(
    prefix: Path, name: str, requirements: list[str], without_dependencies: list[str], constraints: list[str]
) -> Path:
    constraint_files = [SOURCE / "constraints" / f"{stem}.txt" for stem in constraints]

    def build(directory: Path) -> None:
        def uv(*arguments: str | Path) -> None:
            run(find_uv_bin(), "--cache-dir", prefix / "cache" / "uv", *arguments, cwd=directory)

        python = _base_python(prefix)
        say(f"Building the {name} environment in {directory}")
        uv("venv", "--python", python, directory)
        pins = [f"--constraints={file.as_uri()}" for file in constraint_files]
        if without_dependencies:
            uv("pip", "install", "--python", directory, *pins, "--no-deps", *without_dependencies)
        if requirements:
            # The server's user cannot write bytecode here, and without it Keras takes four times as long to import.
            uv("pip", "install", "--python", directory, *pins, "--compile-bytecode", *requirements)

    key = fingerprint(PYTHON, requirements, without_dependencies, [file.read_text() for file in constraint_files])
    return build_once(prefix / "environments" / f"{name}-{key}", build)
