"""Parts that are within the tolerances of the taught one almost everywhere, and still wrong."""

from functools import cache

import numpy as np
import pytest
from presses import at, frame, motion_error, true_motion

from forge_perception import Segmenter, calibrate_die


def rib(relief, scale=1.0, flash=0.006, keep=1.0):
    """A bar of 80 mm with a boss, which stands that high above its flash."""

    def holds(x, y, z):
        x, y, z = x / scale, y / scale, z / scale
        bar, boss = np.hypot(x, np.maximum(abs(y) - 0.032, 0)), np.hypot(x, y - 0.012)
        inward = np.maximum(0.008 - bar, 0.013 - boss)
        top = 0.002 + relief * np.clip(inward / 0.003, 0, 1)
        return (z > 0) & (z < top) & (inward > -flash) & (y > -keep)

    return holds


def link(step):
    """Two heads, of which one has a middle that is higher by that step."""

    def holds(x, y, z):
        head = np.hypot(x, abs(y) - 0.04) < 0.013
        top = np.where(head, 0.016 + step * (np.hypot(x, y - 0.04) < 0.008), 0.009)
        return (z > 0) & (z < top) & (head | (abs(x) < 0.012) & (abs(y) < 0.04))

    return holds


def plate(step):
    """With a mark on 3 % of its top."""

    def holds(x, y, z):
        top = 0.012 + step * (np.hypot(x, y - 0.03) < 0.007)
        return (abs(x) < 0.025) & (abs(y) < 0.05) & (z > 0) & (z < top)

    return holds


def boss_with_arm(x, y, z):
    """The arm is no higher than flash."""
    boss, arm = np.hypot(x, y), np.hypot(x, np.maximum(abs(y - 0.02) - 0.02, 0))
    top = 0.0025 + 0.012 * np.clip((0.02 - boss) / 0.006, 0, 1)
    return (z > 0) & (z < top) & ((boss < 0.025) | (arm < 0.014))


@cache
def empty_die(columns):
    return calibrate_die([frame(seed=1, columns=columns)])


def judge_for(part, columns=280):
    """A function that gives the result for a solid in the station that was taught that part."""
    die = empty_die(columns).teach("a", [frame(at("right", part), seed=2, columns=columns)])
    segmenter = Segmenter(die=die)

    def judge(solid, **place):
        points = frame(at("right", solid, **place), seed=3, columns=columns)
        return segmenter.segment(points).stations["a"]

    return judge


@pytest.mark.parametrize(("relief", "columns"), [(0.0035, 280), (0.002, 280), (0.002, 190)])
def test_a_low_forging_a_tenth_off_its_size_is_not_seated(relief, columns):
    judge = judge_for(rib(relief), columns)
    for good in rib(relief), rib(relief, flash=0.003), rib(relief, 0.97):
        assert judge(good, y=0.001).state == "seated"
    for scale in 0.9, 1.1:
        assert judge(rib(relief, scale), y=0.001).state in ("misplaced", "unknown")


def test_a_low_forging_may_lack_its_flash_but_not_its_end():
    judge = judge_for(rib(0.0035))
    assert judge(rib(0.0035, flash=0.001)).state == "seated"
    assert judge(rib(0.0035, keep=0.022), y=0.001).state in ("misplaced", "unknown")


@pytest.mark.parametrize("part", [link(0.0015), plate(0.002)], ids=["link", "plate"])
def test_a_nearly_symmetric_part_is_seated_only_the_taught_way_round(part):
    judge = judge_for(part)
    assert judge(part).state == "seated"
    reverse = judge(part, yaw=180)
    assert reverse.state in ("misplaced", "unknown")
    if reverse.motion is not None:
        assert motion_error(reverse.motion, true_motion("right", yaw=180), "right")[1] < 1


@pytest.mark.parametrize("part", [link(0), plate(0)], ids=["link", "plate"])
def test_a_symmetric_part_is_seated_either_way_round(part):
    judge = judge_for(part)
    for yaw, lift in (0, 0), (180, 0), (180, 0.003):
        assert judge(part, yaw=yaw, z=lift).state == "seated"


def test_a_smaller_difference_counts_once_the_reversed_part_rides_high():
    judge = judge_for(part := link(0.001))
    assert judge(part, z=0.003).state == "seated"
    assert judge(part, yaw=180, z=0.003).state == "unknown"


def test_a_round_boss_does_not_make_a_part_with_a_low_arm_symmetric():
    die = empty_die(280).teach("a", [frame(at("right", boss_with_arm), seed=2)])
    assert die.stage("a", "part").symmetry == 1
