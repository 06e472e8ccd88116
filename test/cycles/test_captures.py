import pytest
from cells import Press

from forge_perception.cycles.answers import answer, first_cycle
from forge_perception.cycles.order import StampOrder


@pytest.mark.parametrize(
    ("stamps", "clock", "accepted"),
    [
        ([1, 2, 2, 2, 3], 0, "++rr+"),
        ([1, 2, -58, 3], 0, "++o+"),
        ([1, 4, 2, 3, 5], 0, "++oo+"),
        ([1, 2, -58, -58, -58, -58], 0, "++orrr"),
        ([1, 2, 3, 1, 2, 3, 1, 2], 1000, "+++o++o+"),  # a bag that loops
        ([1, 2, -97, -96, -95, -94], 0, "++oo++"),  # the camera's clock is set back
        ([1, 2, 1003, 1004], 0, "++++"),
        ([1, 1002, 3, 4], 0, "++o+"),
    ],
)
def test_which_stamps_are_new(stamps, clock, accepted):
    order = StampOrder()
    causes = [order.check(s * 10**9, (clock + k) * 10**9) for k, s in enumerate(stamps, 1)]
    marks = ["r" if "repeated" in each else "o" if "order" in each else "+" for each in causes]
    assert "".join(marks) == accepted


def test_clouds_without_a_stamp_are_told_apart_by_their_points():
    order = StampOrder()
    assert [bool(order.check(0, 0, [z])) for z in (1.0, 2.0, 2.0, 3.0)] == [0, 0, 1, 0]


def test_no_frame_is_lost_when_our_own_clock_is_set_back_too():
    order = StampOrder()
    assert [order.check(s * 10**9, s * 10**9) for s in (500, 501, 100, 101)] == [""] * 4


@pytest.mark.parametrize("delay", [0.001, 0.4])
def test_a_failed_captures_frame_gets_the_drivers_text_before_or_after_the_reply(delay):
    cell = Press()
    cell.faults = lambda: {"error": "no light", "delays": [delay]}
    assert cell.ask() == (False, "unknown: the capture failed: no light")
    cell.wait(2)
    assert [frame.failure for frame in cell.frames] == ["the capture failed: no light"]
    cell.faults = dict
    assert (cell.ask(), cell.node.trouble) == ((True, 0), "")


def test_the_failures_of_timed_captures_reach_their_frames():
    cell = Press(capture_rate=1.0)
    cell.faults = lambda: {"error": "no light", "delays": [0.001]} if cell.calls > 10 else {}
    cell.wait(60, lambda: len(cell.frames) == 20)
    assert [bool(frame.failure) for frame in cell.frames] == [False] * 10 + [True] * 10


@pytest.mark.parametrize(("delays", "calls"), [([0.001], 1), ([0.5], 1), ([], 2)])
def test_another_clients_frame_is_not_ours_even_if_ours_is_late_or_lost(delays, calls):
    cell = Press()
    cell.serve()
    cell.wait(0.2)
    cell.scene, cell.faults = 1, lambda: {"delays": delays} if cell.calls == 1 else {}
    assert (cell.ask(), cell.calls) == ((True, 1), calls)
    assert [frame.data for frame in cell.frames] == [0, 1]


@pytest.mark.parametrize(("shared", "calls"), [(True, 2), (False, 1)])
def test_a_driver_that_saves_a_file_before_it_replies(shared, calls):
    cell = Press(shared_camera=shared)
    cell.faults = lambda: {"saving": 2}
    assert (cell.ask(), cell.calls) == ((True, 0), calls)


def test_a_driver_that_never_replies_gives_no_state():
    cell = Press()
    cell.faults = lambda: {"saving": 1000}
    assert cell.ask() == (False, "unknown: the capture service did not reply")
    assert [bool(frame.failure) for frame in cell.frames] == [True]


def test_a_request_does_not_join_a_capture_that_is_under_way():
    cell = Press()
    first = cell.ask(wait=False)
    cell.wait(0.2)
    cell.scene = 1
    assert (cell.ask(), first) == ((True, 1), [(True, 0)])


def test_only_answers_that_let_a_machine_go_on_succeed():
    assert all(answer(word, "")[0] for word in ("empty", "seated", "pass", "measured"))
    assert not any(answer(w, "")[0] for w in ("misplaced", "unknown", "fail", "undecided", "error"))


def test_a_restart_repeats_no_cycle_number():
    assert first_cycle(1_800_000_000.9) + 100_000 < first_cycle(1_800_000_001.0) < 2**53
