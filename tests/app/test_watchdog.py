import subprocess
import sys
import time

import psutil
import pytest

from app.engine.client.watchdog import page_faults
from tests.live import eventually

COMPILER = "import subprocess, sys\nwhile True: subprocess.run([sys.executable, '-c', ''])"


@pytest.fixture
def start():
    started = []

    def start(code):
        command = [sys.executable, "-uc", f"import time\nprint()\n{code}"]
        started.append(subprocess.Popen(command, stdout=subprocess.PIPE))
        started[-1].stdout.readline()
        return psutil.Process(started[-1].pid)

    yield start
    for process in started:
        process.kill()
        process.communicate()


@pytest.mark.parametrize("hang", ["while True: pass", "time.sleep(600)"])
def test_a_hang_touches_no_new_memory_even_when_it_spins(start, hang):
    process = start(hang)
    before = page_faults(process)
    time.sleep(0.5)
    assert page_faults(process) - before < 10


def test_the_work_of_compilers_that_have_ended_counts(start):
    process = start(COMPILER)
    before = page_faults(process)
    assert eventually(lambda: page_faults(process) > before + 10_000)
