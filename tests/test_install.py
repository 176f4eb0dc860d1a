"""The package declares what it imports, and starts where nothing but its result can be written."""

import ast
import gzip
import os
import runpy
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import genewinnow as gw

ROOT = Path(__file__).parents[1]
PACKAGE = Path(gw.__file__).parent
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
KERNELS = """
from genewinnow.arrays import kernel

@kernel
def twice(x):
    return 2 * x

@kernel
def odd(x):
    return twice(x) + 1
"""


def imported(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module
        elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith("import_module"):
            yield from (name.value for name in node.args[:1] if isinstance(name, ast.Constant))


def test_every_imported_package_is_declared():
    providers = packages_distributions()
    undeclared = set()
    for path in PACKAGE.rglob("*.py"):
        extra = PROJECT["optional-dependencies"]["dask"] if path.name == "dask_cluster.py" else []
        declared = {canonicalize_name(Requirement(line).name) for line in PROJECT["dependencies"] + extra}
        for name in {name.partition(".")[0] for name in imported(path)} - sys.stdlib_module_names:
            if name != "genewinnow" and not declared & set(
                map(canonicalize_name, providers.get(name, [name]))
            ):
                undeclared.add((path.name, name))
    assert not undeclared


@pytest.mark.parametrize(
    ("system", "machine", "has_wheels"),
    [("linux", "x86_64", True), ("darwin", "arm64", True), ("win32", "AMD64", True),
     ("win32", "ARM64", False), ("linux", "ppc64le", False), ("freebsd14", "amd64", False)],
)  # fmt: skip
def test_isal_is_required_only_where_it_has_wheels(system, machine, has_wheels):
    [isal] = [each for each in map(Requirement, PROJECT["dependencies"]) if each.name == "isal"]
    assert isal.marker.evaluate({"sys_platform": system, "platform_machine": machine}) == has_wheels


def test_the_standard_library_stands_in_for_isal(monkeypatch):
    monkeypatch.setitem(sys.modules, "isal.igzip", None)
    assert runpy.run_path(str(PACKAGE / "io" / "deflate.py"))["igzip"] is gzip
    users = [path.name for path in PACKAGE.rglob("*.py") if any(n[:4] == "isal" for n in imported(path))]
    assert users == ["deflate.py"]


@pytest.mark.skipif(os.name == "nt", reason="the home is found in another way")
@pytest.mark.parametrize("home", ["read-only", "unknown", "full"])
def test_without_a_home_to_write_to_it_runs_quietly_and_leaves_nothing(home, tmp_path):
    (tmp_path / "kernels.py").write_text(KERNELS)
    (tmp_path / "__pycache__").touch()  # even root cannot make a folder where a file is
    steps = {
        "read-only": "import genewinnow.figures.canvas",
        "unknown": "import os, pwd; del os.environ['HOME']; pwd.getpwuid = {}.__getitem__",
        "full": "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))",
    }
    finished = subprocess.run(
        [sys.executable, "-c", f"{steps[home]}; import kernels; print(kernels.odd(3))"],
        cwd=tmp_path,
        env={
            "HOME": str(tmp_path) if home == "full" else os.devnull,
            "TMPDIR": str(tmp_path),
            "PYTHONPATH": str(PACKAGE.parent),
            "PYTHONDONTWRITEBYTECODE": "1",
        },
        capture_output=True,
        text=True,
    )
    assert (finished.stdout, finished.stderr) == ("7\n", "")
    assert {path.name for path in tmp_path.rglob("*") if path.is_file()} == {"kernels.py", "__pycache__"}
