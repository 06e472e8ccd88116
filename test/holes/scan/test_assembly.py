import numpy as np
import pytest
import recordings
from recordings import cloud, events, nanoseconds, pose

from forge_perception.cloud.frames import RecordedFrames
from forge_perception.cloud.transforms import rigid, to_pose
from forge_perception.cycles.settings import FinishSettings
from forge_perception.holes.scan import collector
from forge_perception.holes.scan.assembly import ScanAssembler
from forge_perception.holes.settings import ScanSettings
from forge_perception.sim.cell import HAND_EYE

LINE = np.linspace([-20, 0, 1], [20, 0, 1], 50)


def assembler(**settings):
    defaults = {"unit": "mm", "pose_source": "topic", "hand_eye": to_pose(rigid())}
    return ScanAssembler(ScanSettings(**defaults | settings), RecordedFrames)


def play(into, timed, until=None):
    scans = []
    for time, topic, message in timed:
        if topic == "/poses":
            into.track.add_pose(message)
        else:
            into.add_cloud(message, nanoseconds(time))
        scans += into.advance(nanoseconds(time))
    for time in () if until is None else (until, until + 1.1):
        scans += into.advance(nanoseconds(time))
    return scans


def travel(start, end, place=lambda time: 0.05 * time, frame="base", keep=lambda time: True):
    """100 profiles a second, and 50 poses that come 50 ms late."""
    profiles = [(time, "/profiles", cloud(LINE, time)) for time in np.arange(start, end, 0.01)]
    times = filter(keep, np.arange(start - 0.03, end + 0.03, 0.02))
    poses = [
        (time + 0.05, "/poses", pose(rigid(translation=[0, place(time), 0]), time, frame))
        for time in times
    ]
    return sorted(profiles + poses, key=lambda event: event[0])


def test_two_passes_are_placed_by_poses_that_come_late(cell):
    timed = events(cell.motion)
    (scan,) = play(assembler(hand_eye=to_pose(HAND_EYE)), timed, timed[-1][0] + 2.1)
    np.testing.assert_allclose(scan.points, cell.scan(), atol=2e-6)
    assert (scan.frame, scan.dropped, scan.stamp) == (
        "base",
        0,
        nanoseconds(cell.motion.profiles()[-1][0]),
    )
    assert (sum(size > 100_000 for size in scan.passes), scan.speed) == (2, pytest.approx(0.08))


def test_a_pause_in_profiles_ends_a_scan_unless_it_was_started_by_service():
    timed = travel(0, 1) + travel(3.5, 4.5)
    assert [scan.profiles for scan in play(assembler(), timed, 7)] == [100, 100]
    started = assembler()
    started.cycles.start(nanoseconds(0), len, FinishSettings())
    assert play(started, timed, 60) == []
    started.cycles.finish(nanoseconds(62), len, FinishSettings())
    (scan,) = play(started, travel(62.1, 62.2))
    assert (scan.ticket.replies, scan.profiles) == ([len], 200)


def test_a_pause_in_motion_ends_a_scan_and_standing_still_makes_none():
    scans = play(assembler(), travel(0, 12, lambda time: 0.05 * np.clip(time - 3, 0, 1)), 15)
    assert [scan.error for scan in scans] == [""]
    assert np.ptp(scans[0].points[:, 1]) == pytest.approx(0.05, abs=0.002)
    assert len(scans[0].points) < 105 * len(LINE)


def test_profiles_in_a_gap_of_the_poses_are_dropped_and_counted():
    (scan,) = play(assembler(), travel(0, 3, keep=lambda time: not 1 < time < 1.3), 6)
    assert 29 <= scan.dropped <= 33
    assert not ((scan.points[:, 1] > 0.051) & (scan.points[:, 1] < 0.064)).any()


def test_the_time_offset_is_added_to_profile_stamps():
    plain, shifted = (
        play(assembler(time_offset=offset), travel(0, 1), 4)[0] for offset in (0, 0.01)
    )
    np.testing.assert_allclose(shifted.points[:, 1] - plain.points[:, 1], 0.0005, atol=1e-6)


@pytest.mark.parametrize(
    ("timed", "settings", "cause"),
    [
        (travel(0, 1, keep=lambda time: False), {}, "no pose has come"),
        (travel(0, 1, frame="sensor"), {}, "moves with it"),
        (travel(0, 1, lambda time: 0), {}, "did not move"),
        (travel(0, 1, lambda time: 500), {}, "millimetres"),
        (travel(0, 1), {"unit": "m"}, "probably mm"),
        (travel(5, 6) + travel(0, 0.01), {}, "jumped back"),
    ],
)
def test_a_scan_that_cannot_be_placed_fails_with_its_cause(timed, settings, cause):
    scan = play(assembler(**settings), timed, 9)[0]
    assert cause in scan.error
    assert len(scan.points) == 0


def test_a_scan_past_the_limit_is_refused_at_once_and_once(monkeypatch):
    monkeypatch.setattr(collector, "MAX_POINTS", 2000)
    into = assembler()
    (scan,) = play(into, travel(0, 1))
    assert "limit" in scan.error
    assert play(into, [], 9) == []
    assert play(into, travel(20, 20.3), 25)[0].error == ""


def test_a_sensor_that_never_stops_streaming_recovers_from_a_refused_scan(monkeypatch):
    monkeypatch.setattr(collector, "MAX_POINTS", 8000)
    place = lambda time: 0.05 * (np.clip(time, 0, 2) + np.clip(time - 5, 0, 0.5))  # noqa: E731
    assert [bool(scan.error) for scan in play(assembler(), travel(0, 9, place))] == [True, False]


def test_profiles_wait_for_poses_by_arrival_however_far_apart_their_stamps():
    burst = [
        (0.0, *event[1:]) for event in sorted(travel(0, 4), key=lambda event: event[1] == "/poses")
    ]
    assert [(scan.profiles, scan.dropped) for scan in play(assembler(), burst, 3)] == [(400, 0)]


def test_a_surface_is_a_scan_and_an_empty_profile_is_no_error():
    into = assembler()
    (surface,) = play(into, [(0, "/profiles", cloud(np.random.default_rng(0).random((99, 3))))])
    assert (len(surface.points), surface.frame) == (99, "sensor")
    timed = [
        (t, topic, recordings.cloud(LINE[:0], t) if topic == "/profiles" and t < 10.3 else m)
        for t, topic, m in travel(10, 11)
    ]
    assert [len(scan.points) for scan in play(into, timed, 14) if scan.profiles] == [
        pytest.approx(70 * 50, abs=50)
    ]
