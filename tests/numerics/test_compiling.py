import shutil
import subprocess
import sys
from pathlib import Path

from bayesembed.numerics import compiling

CALLER = """
from bayesembed.numerics.compiling import kernel
from bayesembed.callee import answer

@kernel
def ask():
    return answer()

print(ask(), len(ask.stats.cache_hits))
"""
CALLEE = """
from bayesembed.numerics.compiling import inline

@inline
def answer():
    return {}
"""


def test_a_kernel_is_cached_until_a_file_that_it_calls_into_changes(tmp_path):
    package = tmp_path / "bayesembed"
    (package / "numerics").mkdir(parents=True)
    shutil.copy(Path(compiling.__file__), package / "numerics")
    (package / "__init__.py").touch()
    (package / "caller.py").write_text(CALLER)
    printed = []
    for answer in (1, 1, 20):
        (package / "callee.py").write_text(CALLEE.format(answer))
        printed.append(subprocess.check_output([sys.executable, "-m", "bayesembed.caller"], cwd=tmp_path, text=True))
    assert printed == ["1 0\n", "1 1\n", "20 0\n"]
