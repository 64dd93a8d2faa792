"""ogive works where it can write no compiled code."""

import subprocess
import sys


def test_a_fit_needs_no_folder_to_cache_in():
    script = (
        # As in a read-only install, Numba finds nowhere to write.
        "from numba.core.caching import CacheImpl; CacheImpl._locator_classes.clear();"
        "import ogive; from ogive.cdf._integrals._normals import _add_own;"
        "assert _add_own.stats.cache_path is None;"
        "print(ogive.CDFMixture().fit([[0], [1], [2], [3]], [0, 2, 4, 6]).predict([[4]]).round())"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True)
    assert done.stdout.strip() == b"[8.]", done.stderr
