import multiprocessing
import subprocess
import sys
import threading

import pytest

from burstfuse.runtime.parallel import THREADS_VARIABLE, parallel_map


def squares(count):
    return parallel_map(lambda number: number**2, range(count))


def test_nested_work_stays_within_the_bound_and_in_order(monkeypatch):
    monkeypatch.setenv(THREADS_VARIABLE, "2")
    assert parallel_map(squares, range(5)) == [[number**2 for number in range(count)] for count in range(5)]
    threads = parallel_map(lambda _: parallel_map(lambda _: threading.get_ident(), range(8)), range(8))
    assert len({thread for inner in threads for thread in inner}) <= 2


def test_a_forked_worker_has_a_pool_of_its_own():
    squares(8)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(squares, (3,)).get(60) == [0, 1, 4]


def test_an_error_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        parallel_map(lambda number: 1 / number, range(50))


@pytest.mark.parametrize("words", [["merge", "card", "-o", "out.dng"], ["budget", "xl"]])
def test_no_library_starts_threads_beyond_the_bound(card, words):
    script = """
import atexit, os
from burstfuse.cli import main
atexit.register(lambda: print(len(os.listdir("/proc/self/task"))))
main()
"""
    # Our own worker has ended by then, and the libraries' pools have not.
    line = [sys.executable, "-c", script, *words, "--threads", "1"]
    assert subprocess.check_output(line, cwd=card.parent, text=True).split()[-1] == "1"
