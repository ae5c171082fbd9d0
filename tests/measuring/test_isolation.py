import os
import time

import course_utils as cu

import pytest


def test_runs_a_local_function_in_another_process_and_passes_on_its_error():
    offset = 3
    total, pid = cu.in_new_process(lambda x: (x + offset, os.getpid()), 4)
    assert total == 7 and pid != os.getpid()
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        cu.in_new_process(lambda: 1 / 0)


@pytest.mark.skipif(os.name == "nt", reason="Windows does not tell a process that it was stopped")
def test_a_quota_stops_the_process():
    def stops_while_computing():
        import signal

        woken = []
        signal.signal(signal.SIGCONT, lambda *_: woken.append(1))
        while time.process_time() < 0.4:
            pass
        return len(woken)

    assert cu.in_new_process(stops_while_computing) == 0
    assert cu.in_new_process(stops_while_computing, quota=0.2) > 0
