"""Installs the package as users get it. These tests download its dependencies."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = """
import bayesembed as be, numpyro, numpyro.distributions as dist

fit = be.LatentSpace().fit([("a", "b"), ("b", "c"), ("a", "c")], progress=False)
fit.idata, fit.summary(), fit.report("report.html"), fit.save("fit.nc")
own = be.Program(lambda: numpyro.sample("x", dist.Normal())).fit({}, progress=False)
print(be.load("fit.nc").diagnostics.ok, own.diagnostics.ok)
be.E2C()
try:
    be.control.Plane
except ImportError as error:
    print("bayesembed[control]" in str(error))
"""


@pytest.mark.install
@pytest.mark.parametrize("resolution", ["lowest-direct", "highest"])
def test_wheels_alone_fit_a_triangle_with_the_oldest_and_newest_dependencies(resolution, tmp_path):
    def uv(*arguments):
        subprocess.run([sys.executable, "-m", "uv", "--quiet", *arguments], cwd=tmp_path, check=True)

    root, python = Path(__file__).parents[1], tmp_path / "venv" / "bin" / "python"
    uv("build", "--wheel", "--out-dir", tmp_path, root)
    uv("venv", "--python", sys.executable, "venv")
    wanted = ["--requirements", root / "pyproject.toml", *tmp_path.glob("*.whl")]
    uv("pip", "install", "--python", python, "--only-binary", ":all:", "--resolution", resolution, *wanted)
    without_compiler = os.environ | {"PATH": ""}
    assert subprocess.check_output([python, "-c", SCRIPT], cwd=tmp_path, env=without_compiler) == b"True True\nTrue\n"
