"""From labelled points to a state that a robot can act on. Whatever is in doubt is `unknown`."""

from dataclasses import dataclass, field, replace

import numpy as np

from forge_perception.arrays import Array
from forge_perception.forging.network.architecture import Label
from forge_perception.forging.preprocess.die_plane import Face
from forge_perception.forging.preprocess.grid import clusters, face_pitch, without_strays
from forge_perception.forging.reference.die import Die
from forge_perception.forging.settings import SegmenterSettings
from forge_perception.forging.state.bodies import Body, Seat, cavity_body, plain_body
from forge_perception.forging.state.seating import seated_body
from forge_perception.forging.state.sight import share_seen
from forge_perception.forging.state.uncalibrated import hidden_by_sight, seat_by_sight
from forge_perception.forging.state.vacancy import why_not_empty

CALIBRATE = "run `forge-perception calibrate die` on a frame of the empty die"
MIN_AREA = 3e-4  # m2 of a workpiece or cavity; less is scale, or a stray label
MIN_POINTS = 6
MIN_CONFIDENCE = 0.75
MAX_PITCH = 0.016  # m
MIN_SEEN = 0.6  # share of the seat that must have points for a workpiece to be called seated
LEEWAY = 2 / 3  # of a seat's limit, by which a measure's margin may reach across it


@dataclass(frozen=True)
class Scene:
    state: str
    reason: str
    workpieces: list[Body] = field(default_factory=list)  # the largest first
    cavities: list[Body] = field(default_factory=list)


def unknown(reason: str) -> Scene:
    return Scene("unknown", reason)


def unfamiliar(points: Array, face: Face, die: Die | None, pitch: float) -> str:
    """How the frame differs from any that the answer could be trusted on, or nothing."""
    high, low = np.mean(points[:, 2] > 0.02), np.mean(points[:, 2] < -0.02)
    if not die and high > 0.25 and high > 4 * low:
        return (
            "most of the scene lies above the die face: "
            f"is the frame upside down? If so, {CALIBRATE}"
        )
    if pitch > MAX_PITCH:
        return f"the points on the die are {pitch * 1e3:.0f} mm apart: most are missing"
    if face.roughness > 0.0012:
        return f"the surface at the origin is too rough for a die face; {CALIBRATE}"
    return ""


def objects(points: Array, labels: Array, label: int, link: float, pitch: float) -> list[Array]:
    rows = np.flatnonzero(labels == label)
    groups = clusters(points[rows], link)
    return [rows[group] for group in groups if len(group) >= max(MIN_POINTS, MIN_AREA / pitch**2)]


def by_seat(points: Array, pieces: list[Array], die: Die) -> list[Array]:
    """Joins the pieces that lie on one impression: glare or tongs have cut a workpiece in two."""
    groups: dict[int, list[Array]] = {}
    for number, rows in enumerate(pieces):
        seat = die.nearest(points[rows])
        on_it = np.median(seat.grid.read(seat.distance, points[rows], np.inf)) < 0.02
        groups.setdefault(id(seat) if on_it else number, []).append(rows)
    return sorted(map(np.concatenate, groups.values()), key=len, reverse=True)


def judge_seats(workpieces: list[Body], settings: SegmenterSettings) -> tuple[str, str]:
    seats = [body.seat for body in workpieces if body.seat]
    limits = np.array([settings.seat_offset, *[np.radians(settings.seat_angle_deg)] * 2])

    def figures(seat: Seat) -> str:
        angles = f"yaw {np.degrees(seat.yaw):.1f} and tilt {np.degrees(seat.tilt):.1f} degrees"
        return f"offset {seat.offset * 1e3:.1f} mm, {angles}"

    def shares(seat: Seat) -> tuple[Array, Array]:
        """Its three measures and their 95 % margins, as shares of their limits."""
        measured = np.abs([seat.offset, seat.yaw, seat.tilt])
        return measured / limits, 2 * np.array(seat.spread) / limits

    for seat in seats:
        measured, margin = shares(seat)
        if ((measured > 1) & (measured - margin > 1 - LEEWAY)).any():
            return "misplaced", f"out of its seat: {figures(seat)}"
        if not seat.doubt and seat.height.shown > (1 + LEEWAY) * settings.seat_lift:
            return "misplaced", f"{seat.height.shown * 1e3:.0f} mm above its seat: {figures(seat)}"
    if len(seats) < len(workpieces):
        return "unknown", f"the workpiece hides the cavity that it belongs in; {CALIBRATE}"
    for seat in seats:
        if seat.doubt:
            advice = "" if settings.die else f"; {CALIBRATE}"
            return "unknown", f"the workpiece may be seated, but {seat.doubt}{advice}"
        if (excess := max(seat.height.shown, seat.height.suspected)) > settings.seat_lift:
            return "unknown", (
                f"the workpiece stands {excess * 1e3:.0f} mm higher than its shape explains: it is "
                "raised, or one of two; if it is right so, set seat_lift above that"
            )
        measured, margin = shares(seat)
        if (measured > 1).any() or (measured + margin > 1 + LEEWAY).any():
            doubt = "too little of the workpiece is in sight to be sure"
            return "unknown", f"{doubt} of {figures(seat)}"
    return "seated", figures(seats[0])


def judge(
    points: Array,
    labels: Array,
    confidence: Array,
    face: Face,
    camera: Array | None,
    die: Die | None,
    settings: SegmenterSettings,
) -> Scene:
    """`points` are evenly spread. They and the camera's pose are in the face's frame.

    The bodies come out in the work frame.
    """
    pitch = face_pitch(points)
    if reason := unfamiliar(points, face, die, pitch):
        return unknown(reason)
    pieces = objects(points, labels, Label.FORGING, 0.02 + 1.5 * pitch, pitch)
    if die:
        pieces = by_seat(points, [rows for rows in pieces if not die.is_fixture(points[rows])], die)
    pieces = [rows for rows in pieces if len(rows) > 0.15 * len(pieces[0])]
    hollows = objects(points, labels, Label.CAVITY, 0.006 + 2 * pitch, pitch)
    if (pieces or hollows) and (sure := confidence[(pieces or hollows)[0]].mean()) < MIN_CONFIDENCE:
        return unknown(
            f"the network is only {sure:.0%} sure of its labels: the scene is unlike its training"
        )
    in_sight = [points[rows] for rows in hollows]
    if die:
        cavities = [cavity_body(each) for each in die.impressions]
    else:
        cavities = [
            plain_body(points[rows], float(confidence[rows].mean()), True) for rows in hollows
        ]

    eye = None if camera is None else camera[:3, 3]
    ground = points[(labels != Label.FORGING) & (points[:, 2] < 0.002)]
    workpieces = []
    for rows in pieces:
        piece, sure = without_strays(points[rows], pitch), float(confidence[rows].mean())
        if die:
            body = seated_body(piece, ground, die.nearest(piece), pitch, sure, eye)
        else:
            body = replace(
                plain_body(piece, sure), seat=seat_by_sight(piece, points, in_sight, pitch)
            )
        workpieces.append(body)

    if workpieces:
        state, reason = judge_seats(workpieces, settings)
        if state == "seated" and die:
            seen = min(
                share_seen(points, each.cell_centers[::9], pitch) for each in die.impressions
            )
            if seen < MIN_SEEN:
                return unknown(
                    f"only {seen:.0%} of the seat has points: glare may hide the workpiece"
                )
    elif die:
        reason = why_not_empty(die, points, labels, camera, pitch)
        state = "unknown" if reason else "empty"
    elif hollows:
        main = [each for each in in_sight if len(each) > 0.15 * len(in_sight[0])]
        reason = hidden_by_sight(points, labels, main, pitch)
        state = "unknown" if reason else "empty"
    else:
        state, reason = "unknown", f"neither a cavity nor a workpiece is in sight; {CALIBRATE}"
    if state == "unknown":
        return unknown(reason)
    placed = (
        [replace(b, pose=face.pose @ b.pose) for b in group] for group in (workpieces, cavities)
    )
    return Scene(state, reason or "no workpiece, and the cavity's floor is in sight", *placed)
