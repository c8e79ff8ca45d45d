from nxrev_core.storage.sweeps import Cell
from nxrev_runner.sweep.scheduling.schedule import Schedule

CELLS = [Cell(model, "t", repeat) for repeat in range(1, 9) for model in "ab"]


def test_starts_are_staggered_interleaved_and_bounded():
    schedule = Schedule(CELLS, 3)
    started = [schedule.start_next(now) for now in (0, 0.1, 1, 2, 3)]
    assert started == [CELLS[0], None, CELLS[1], CELLS[2], None]


def test_a_fault_backs_off_and_is_given_up():
    schedule, cell = Schedule(CELLS[:1], 1), CELLS[0]
    assert schedule.faulted(schedule.start_next(0), 0) == 1
    assert schedule.start_next(0.9) is None
    assert schedule.faulted(schedule.start_next(1), 1) == 10
    assert schedule.start_next(11) == cell
    assert schedule.faulted(cell, 11) is None
    assert schedule.done


def test_a_model_in_an_outage_does_not_hold_up_the_other():
    schedule, order = Schedule(CELLS, 1), ""
    for now in range(0, 1100, 100):
        cell = schedule.start_next(now)
        order += cell.model
        if cell.model == "a":
            schedule.faulted(cell, now, outage=True)
        else:
            schedule.scored(cell, rate_limited=False)
    assert order == "aba" + "b" * 7 + "a"


def test_a_burst_of_429s_halves_one_model_once_and_its_slots_go_to_others():
    schedule = Schedule(CELLS, 8)
    running = [schedule.start_next(now) for now in range(8)]
    assert [schedule.rate_limited("a", now) for now in (8, 9)] == [True, False]
    for cell in running[:4:2]:
        schedule.scored(cell, rate_limited=True)
    assert [schedule.start_next(now).model for now in (10, 11)] == ["b", "b"]
    schedule.scored(running[4], rate_limited=False)
    assert schedule.parallelism("a") == 3
