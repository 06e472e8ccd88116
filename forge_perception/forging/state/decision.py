"""From evidence to states. `empty` and `seated` are what is left when nothing speaks against them
and enough has been seen to agree.
"""

from dataclasses import replace

import numpy as np

from forge_perception.arrays import Array
from forge_perception.forging.reference.die import Die
from forge_perception.forging.result import (
    TEACH,
    Body,
    Judgement,
    Reason,
    Seat,
    State,
    StationResult,
)
from forge_perception.forging.settings import SEAT_LIMITS, SegmenterSettings
from forge_perception.forging.state.evidence import Evidence, Intruder, StationEvidence
from forge_perception.forging.state.match import Match
from forge_perception.forging.state.rivals import size_lead

Limits = dict[str, float]
INTRUDERS = {
    Reason.UNMATCHED_WORKPIECE: "a workpiece that is not as taught",
    Reason.TOOL: "a tool",
    Reason.FOREIGN_OBJECT: "something that was not taught",
}


def decide(
    own: StationEvidence, limits: Limits, settings: SegmenterSettings
) -> tuple[State, Reason, str]:
    """One station's state. It overlooks a tool, but not what the tool hides."""
    match, guard = own.match, settings.guard_sigmas
    if match and (shares(match.seat, limits, -guard) > 1).any():
        return State.MISPLACED, Reason.OUT_OF_SEAT, f"out of its seat: {figures(match.seat)}"
    if workpiece := own.first(Reason.UNMATCHED_WORKPIECE):
        return State.MISPLACED, workpiece.kind, words(workpiece)
    if foreign := own.first(Reason.FOREIGN_OBJECT):
        return State.UNKNOWN, foreign.kind, words(foreign)
    if own.seen < settings.min_seen:
        hidden = f"only {own.seen:.0%} of the {'part' if match else 'seat'} is in sight"
        return State.UNKNOWN, Reason.HIDDEN, f"{hidden}: glare or a tool hides the rest"
    if own.blank:
        return State.UNKNOWN, Reason.BLANK_PATCH, own.blank
    if not match:
        return State.EMPTY, Reason.OK, "the seat is in sight, and agrees with the empty die"
    if doubt := doubt_of(match, own.doubtful, limits, guard):
        return State.UNKNOWN, Reason.NEAR_LIMIT, f"{doubt}: {figures(match.seat)}"
    return State.SEATED, Reason.OK, figures(match.seat)


def doubt_of(match: Match, doubtful: bool, limits: Limits, guard: float) -> str:
    """What keeps a part that seems to be in its seat from being sure; or nothing."""
    if (shares(match.seat, limits, guard) > 1).any():
        return "too near a limit to be sure"
    if doubtful:
        return "it fits about as well another way round"
    if match.is_too_high:
        return "high enough to be too long, or on another"
    if size_lead(match) < guard:
        return "it may be of another size"
    return ""


def shares(seat: Seat, limits: Limits, sigmas: float) -> Array:
    """Offset, lift, yaw and tilt, with that many sigmas added, as shares of their limits."""
    offset, lift, degrees = (limits[name] for name in SEAT_LIMITS)
    measured = np.abs([seat.offset, seat.lift, seat.yaw, seat.tilt]) + sigmas * np.array(
        seat.spread
    )
    return np.asarray(measured / [offset, lift, *np.radians([degrees, degrees])])


def figures(seat: Seat) -> str:
    values = seat.offset * 1e3, seat.lift * 1e3, np.degrees(seat.yaw), np.degrees(seat.tilt)
    offset, lift, yaw, tilt = (round(each, 1) + 0.0 for each in values)  # never -0.0
    return f"offset {offset} and lift {lift} mm, yaw {yaw} and tilt {tilt} degrees"


def words(intruder: Intruder) -> str:
    return f"{INTRUDERS[intruder.kind]} is at {intruder.place}"


def limits_of(die: Die | None, settings: SegmenterSettings) -> dict[str, Limits]:
    return {each.name: settings.seat_limits | each.limits for each in (die.stations if die else ())}


def refusal(die: Die | None, settings: SegmenterSettings, code: Reason, text: str) -> Judgement:
    """For a frame that cannot be compared at all."""
    stations = {
        name: StationResult(State.UNKNOWN, code, text, limits)
        for name, limits in limits_of(die, settings).items()
    }
    return Judgement(State.UNKNOWN, code, text, False, stations)


def station_result(
    own: StationEvidence, limits: Limits, settings: SegmenterSettings
) -> StationResult:
    result = StationResult(*decide(own, limits, settings), limits)
    if not (match := own.match):
        return result
    stage = match.stage
    loose = match.pose_sigma > settings.max_pose_sigma
    if own.doubtful or (loose and result.state != State.SEATED):
        return replace(result, stage=stage.name)
    pose, extent = match.pose @ stage.grasp, stage.extent * [*match.fit.stretch, 1]
    box = np.linalg.inv(stage.grasp)
    return replace(
        result,
        stage=stage.name,
        motion=match.pose @ np.linalg.inv(stage.taught_pose),
        pose=pose,
        workpiece=Body(pose, extent, match.seen, stage.symmetry, match.seat, box),
    )


def judge(die: Die, evidence: Evidence, settings: SegmenterSettings) -> Judgement:
    limits = limits_of(die, settings)
    results = [
        (each.seat.name, station_result(each, limits.get(each.seat.name, {}), settings))
        for each in evidence.stations
    ]
    clear = not (evidence.intruders or evidence.blank)
    if not die.stations and (evidence.intruders or not results):
        found = words(evidence.intruders[0]) if evidence.intruders else "the die has no impression"
        return Judgement(
            State.UNKNOWN, Reason.NOT_TAUGHT, f"{found}; no station is taught: {TEACH}"
        )
    stations = dict(results) if die.stations else {}

    def among(state: State) -> Judgement | None:
        found = [(name, each) for name, each in results if each.state == state]
        names: dict[str, list[str]] = {}
        for name, each in found:
            names.setdefault(each.detail, []).extend(filter(None, [name]))
        text = "; ".join(
            f"{', '.join(own)}: {text}" if own else text for text, own in names.items()
        )
        return Judgement(state, found[0][1].reason, text, clear, stations) if found else None

    if gravest := among(State.MISPLACED) or among(State.UNKNOWN):
        return gravest
    for intruder in evidence.intruders:
        return Judgement(State.UNKNOWN, intruder.kind, words(intruder), clear, stations)
    if evidence.blank:
        return Judgement(State.UNKNOWN, Reason.BLANK_PATCH, evidence.blank, clear, stations)
    return among(State.SEATED) or among(State.EMPTY) or refusal(die, settings, Reason.NO_DIE, TEACH)
