import pytest
from cells import Scanner, parts_in


@pytest.fixture
def cell():
    cell = Scanner()
    cell.wait(100)
    return cell


@pytest.mark.parametrize("age", [0, None], ids=["stamped at its pass", "stamped when sent"])
@pytest.mark.parametrize("waits", [True, False])
def test_each_late_surface_answers_its_own_scan(cell, age, waits):
    answers = []
    for part in (1, 2, 3, 4):
        cell.call("start")
        cell.wait(0.3)
        cell.surface(part, 0.8, age=age)
        answers.append(cell.call("finish", wait=False))
        cell.wait(2 * waits)
    cell.wait(2)
    assert [parts_in(scan) for (scan,) in answers] == [[1], [2], [3], [4]]
    assert cell.automatic == []


@pytest.mark.parametrize(("age", "cause"), [(60, "60.000 s before start"), (-60, "in the future")])
def test_data_of_another_time_is_no_part_of_a_scan(cell, age, cause):
    cell.call("start")
    cell.surface(1, age=age)
    assert cause in cell.call("finish").error
    assert cell.automatic == []


def test_a_surface_that_comes_after_its_scan_has_failed_gets_no_verdict(cell):
    cell.call("start")
    cell.surface(1, 8)
    assert "no profile or surface came within 5 s" in cell.call("finish").error
    cell.wait(10)
    assert (cell.automatic, cell.node.cycles.rejected) == ([], 1)


def test_a_surface_sent_too_late_does_not_stand_in_for_the_next(cell):
    cell.call("start")
    cell.surface(1, 6, age=None)
    assert cell.call("finish").error
    cell.call("start")
    cell.wait(2)
    cell.surface(2, 0.8, age=None)
    assert 2 in parts_in(cell.call("finish"))


def test_a_repeated_surface_is_not_the_next_scans_when_the_sensors_clock_is_ahead(cell):
    cell.call("start")
    cell.surface(1, 0, 1, age=-3)
    assert parts_in(cell.call("finish")) == [1]
    cell.call("start")
    assert cell.call("finish").error


@pytest.mark.parametrize(("age", "settings"), [(0, {}), (None, {"min_surfaces": 2})])
def test_finish_waits_for_a_second_late_surface(age, settings):
    cell = Scanner(**settings)
    cell.call("start")
    for part in (1, 2):
        cell.wait(2)
        cell.surface(part, 0.8, age=age)
    assert parts_in(cell.call("finish")) == [1, 2]


def test_too_few_surfaces_are_an_error():
    cell = Scanner(min_surfaces=2)
    cell.call("start")
    cell.surface(1, 0, 0.1)
    assert "only 1 of 2 surfaces" in cell.call("finish").error


@pytest.mark.parametrize("delays", [(0, 0), (0.8, 0.8), (3, 3), (0, 1.5)])
def test_finish_waits_for_profiles_that_lag_or_stall(cell, delays):
    cell.call("start")
    for delay in delays:
        cell.sweep(1, delay, profiles=10)
    assert cell.call("finish").profiles == 20


def test_finish_waits_for_a_short_tail_that_stalls(cell):
    cell.call("start")
    cell.sweep(1)
    cell.sweep(1, 0.8, profiles=4, period=0.04, pose_delay=0.8)
    assert cell.call("finish").profiles == 10


def test_an_arm_that_brakes_after_the_last_profile_is_no_stall(cell):
    cell.call("start")
    cell.sweep(1)
    cell.sweep(1, 100, profiles=3)  # only the poses come
    answers = cell.call("finish", wait=False)
    cell.wait(0.1)
    assert answers[0].profiles == 6


def test_profiles_that_never_catch_up_are_an_error(cell):
    cell.call("start")
    cell.sweep(1, 7, profiles=50)
    assert "did not catch up" in cell.call("finish").error


def test_profiles_after_the_call_are_not_its_part(cell):
    cell.call("start")
    cell.sweep(1, 0.5)
    answers = cell.call("finish", wait=False)
    cell.sweep(2, 0.5)
    assert parts_in(answers[0]) == [1]


def test_finish_without_its_own_start_is_an_error_and_so_is_the_remainder(cell):
    cell.call("start")
    cell.sweep(1)
    cell.restart()
    cell.sweep(1)
    success, text = cell.call("finish")
    cell.wait(5)
    assert (success, "call start_scan first" in text) == (False, True)
    assert [bool(scan.error) for scan in cell.automatic] == [True]


def test_a_second_finish_does_not_get_the_first_ones_verdict(cell):
    cell.call("start")
    cell.surface(1, 0.8)
    first = cell.call("finish", wait=False)
    assert cell.call("finish")[0] is False
    cell.wait(2)
    assert parts_in(first[0]) == [1]


def test_a_second_start_discards_the_first_scan_with_its_late_surface(cell):
    cell.call("start")
    cell.surface(1, 0.8, age=None)
    assert "discarded" in cell.call("start")[1]
    cell.surface(2, 0.8, age=None)
    assert (parts_in(cell.call("finish")), cell.automatic) == ([2], [])


def test_a_commanded_scan_shows_the_part_that_is_named_at_its_finish(cell):
    cell.call("start")
    cell.surface(1)
    cell.wait(1)
    cell.name("A")
    answers = cell.call("finish", wait=False)
    cell.name("B")
    cell.wait(1)
    assert answers[0].ticket.part == "A"


@pytest.mark.parametrize("delay", [0, 0.8])
def test_an_automatic_scan_shows_the_part_that_was_named_when_it_began(cell, delay):
    cell.name("A")
    cell.sweep(1, delay)
    cell.name("B")
    cell.wait(4)
    cell.surface(2, delay)
    cell.wait(0.1)
    cell.name("C")
    cell.wait(2)
    assert [scan.ticket.part for scan in cell.automatic] == ["A", "B"]


def test_with_the_laser_left_on_a_scan_begins_when_the_arm_moves(cell):
    cell.sweep(1, speed=0)
    cell.name("A")
    cell.sweep(1)
    cell.name("B")
    cell.wait(4)
    assert [scan.ticket.part for scan in cell.automatic] == ["A"]


def test_surfaces_of_an_old_bag_show_the_part_that_is_named_when_they_come(cell):
    cell.name("A")
    cell.surface(1, age=500)
    cell.wait(1)
    assert cell.automatic[0].ticket.part == "A"


def test_a_frozen_sensors_surface_is_judged_once(cell):
    cell.surface(1, 0, 1, 2)
    cell.wait(3)
    assert ["repeated" in scan.error for scan in cell.automatic] == [False, True, True]


def test_a_clock_that_is_set_back_costs_only_the_open_scan(cell):
    cell.call("start")
    cell.surface(1)
    cell.wait(1)
    cell.offset = -50
    assert "clock was set back" in cell.call("finish").error
    cell.call("start")
    cell.surface(2)
    assert parts_in(cell.call("finish")) == [2]


def test_calls_that_wait_are_answered_when_the_node_is_deactivated(cell):
    cell.call("start")
    waiting = cell.call("finish", wait=False), cell.call("start", wait=False)
    cell.node.abandon("deactivated")
    assert waiting == ([(False, "error: deactivated")],) * 2
