import subprocess
import sys

from pessopt.solvers import jit

NO_WRITABLE_FOLDER = """
from numba.core import caching

def refuse(self):
    raise PermissionError(13, "Permission denied")

caching._CacheLocator.ensure_cache_path = refuse  # permissions do not bind the superuser

from pessopt.solvers.jit import kernel

print(kernel(lambda x: x + 1)(1))
"""


def test_kernels_work_with_no_writable_cache(tmp_path):
    (tmp_path / "program.py").write_text(NO_WRITABLE_FOLDER)
    done = subprocess.run([sys.executable, tmp_path / "program.py"], capture_output=True, text=True)
    assert done.stdout == "2\n", done.stderr
    assert not list(tmp_path.rglob("*.nbi"))


def test_a_kernel_is_recompiled_only_when_a_file_that_it_uses_changes(tmp_path, monkeypatch):
    header = "from pessopt.solvers.jit import kernel\n"
    (tmp_path / "inner").mkdir()
    (tmp_path / "caller.py").write_text(header + "from pessopt.solvers.inner import middle\n")
    (tmp_path / "inner/middle.py").write_text(header + "from pessopt.solvers.leaf import f\n")
    monkeypatch.setattr(jit, "_SOLVERS", tmp_path)

    def edition(leaf, unrelated):
        (tmp_path / "leaf.py").write_text(header + leaf)
        (tmp_path / "unrelated.py").write_text(header + unrelated)
        jit._kernel_sources.cache_clear()
        return jit._edition.__wrapped__(str(tmp_path / "caller.py"))

    assert edition("a", "a") == edition("a", "b") != edition("b", "a")
