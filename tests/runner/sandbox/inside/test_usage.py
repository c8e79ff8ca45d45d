import pytest

from nxrev_runner.sandbox.inside.usage import CpuWait, Usage

# Threads that could run, the processors that they got, and the seconds lost out of ten.
LOADS = {
    "asleep": (0, 0, 0),
    "alone": (1, 1, 0),
    "counted in ticks": (1, 0.98, 0),
    "crowded": (1, 0.2, 8),
    "crowded by its own threads": (200, 2, 0),
    "by both": (200, 1, 5),
}


@pytest.mark.parametrize("load", LOADS)
def test_only_what_other_work_takes_is_a_wait(load):
    runnable, got, lost = LOADS[load]
    wait = CpuWait(cpus=2)
    for sample in range(1, 201):
        wait.observe(Usage(runnable=runnable, cpu_seconds=sample * got / 20), 1 / 20)

    assert wait.seconds == pytest.approx(lost)
