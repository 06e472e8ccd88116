"""Accounts for everything in a frame that the empty die lacks: taught parts, and other bodies."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy.spatial import cKDTree

from forge_perception.arrays import Array
from forge_perception.cloud.transforms import apply
from forge_perception.forging.preprocess.depth_image import rays_of
from forge_perception.forging.reference.die import Die, Seating, inside
from forge_perception.forging.reference.frames import place_of
from forge_perception.forging.result import Reason
from forge_perception.forging.state.match import Match
from forge_perception.forging.state.matching import is_doubtful, match_anywhere, match_seat
from forge_perception.forging.state.residual import MIN_POINTS, Residual
from forge_perception.forging.state.rivals import right_way_round

MAX_SEARCHES = 6  # bodies in a frame on which taught parts are sought; the others stay foreign
FINGER = 6  # times `min_object` of a finger's length that its gripper may hide
MOVED_BODIES = 4  # times the smallest body; a reflection at a part's foot is less


@dataclass(frozen=True)
class Intruder:
    """A body that no station's part explains."""

    kind: Reason  # UNMATCHED_WORKPIECE, TOOL or FOREIGN_OBJECT
    place: str


@dataclass
class StationEvidence:
    seat: Seating
    residual: Residual  # with this station's own limits in its settings
    match: Match | None = None
    doubtful: bool = False  # another pose fits as well
    seen: float = 0.0  # share of the part, or else of the empty seat, that is in sight and agrees
    blank: str = ""  # a patch without points that reaches into it
    intruders: list[Intruder] = field(default_factory=list)

    def first(self, kind: Reason) -> Intruder | None:
        return next((each for each in self.intruders if each.kind == kind), None)


@dataclass(frozen=True)
class Evidence:
    stations: list[StationEvidence]
    intruders: list[Intruder]  # anywhere in the die space
    blank: str  # where a patch without points could hide a part


def die_moved(die: Die, residual: Residual) -> str:
    """How the frame is of another die, or from another place; or nothing."""
    settings = residual.settings
    corners = apply(
        np.linalg.inv(die.sensor_pose), np.array([*die.bounds, *die.bounds * [1, -1, 1]])
    )
    drift = float(np.linalg.norm(apply(residual.drift, corners) - corners, axis=1).max())
    watched = die.watched(settings).ravel()[residual.cells]
    agreeing = float(np.count_nonzero(watched & residual.agrees) / (np.count_nonzero(watched) or 1))
    if agreeing < 1 - settings.min_seen:  # of the points, those on a large part do not
        return f"only {agreeing:.0%} of the frame agrees with the calibrated die"
    if drift > settings.max_drift:
        return f"the die has moved {drift * 1e3:.0f} mm in the camera's view"
    # Whatever is put on a die can only bring it nearer. What lies behind the ram's edge is unknown.
    past = residual.farther[watched[residual.farther]]
    past = past[die.empty.band.high.ravel()[residual.cells[past]] < die.overhead(settings)]
    for body in residual.bodies(past)[:1]:
        if len(body) > MOVED_BODIES * residual.body_points:
            place = place_of(residual.in_work_frame(body))
            return f"the die has moved or lost a piece: the camera sees past it at {place}"
    return ""


def best_of(matches: Sequence[Match | None]) -> Match | None:
    """The taught part that fits best, unless the same part in another size fits clearly better."""
    found = [match for match in matches if match]
    if not (best := max((m for m in found if m.is_part), key=lambda m: m.score, default=None)):
        return None
    clearly = best.score + abs(best.score) * best.residual.settings.size_tolerance
    resized = (m for m in found if m.stage is best.stage and not m.has_taught_size)
    return None if any(match.score > clearly for match in resized) else best


def is_close(match: Match) -> bool:
    """Whether it fits about as well as the taught parts did, so that nothing else need be tried."""
    return match.misfit < match.stage.misfit + match.residual.settings.max_misfit / 5


def other_bodies(die: Die, residual: Residual, stations: list[StationEvidence]) -> list[Array]:
    """Those in the die space that are neither a matched part nor the upper die."""
    rest, space = residual.nearer, die.space(residual.settings)
    for match in (each.match for each in stations if each.match):
        rest = np.setdiff1d(rest, match.rows[match.explained], True)
    bodies, ceiling = [], space[1, 2]
    for body in residual.bodies(rest):
        if not die.upper_die.holds(residual, body):
            bodies.append(body)
        elif np.ptp(points := residual.in_work_frame(body), axis=0)[:2].max() > die.narrowest:
            ceiling = min(ceiling, points[:, 2].min())  # the die space ends at the upper die
    space[1, 2] = ceiling
    return [
        b for b in bodies if inside(residual.in_work_frame(b), space).sum() >= residual.body_points
    ]


def search_body(
    die: Die, residual: Residual, stations: list[StationEvidence], body: Array
) -> Array:
    """Gives a station the taught part that this body holds. Returns the rows of a spare one."""
    points = residual.in_work_frame(body)
    distances = [float(np.median(each.seat.distance(points))) for each in stations]
    for number in np.argsort(distances, kind="stable"):
        own, rows = stations[number], body
        if own.match:  # which may be a wrong pose that leaves this body over
            if not np.isin(body, own.match.rows).any():
                continue
            rows = np.union1d(body, own.match.rows[own.match.explained])
        found = [
            match
            for stage in die.stations[number].stages
            for match in match_anywhere(stage, own.residual, rows)
        ]
        if not (best := best_of(found)):
            continue
        in_other_seat = min(distances) == 0 < distances[number]
        if in_other_seat or (own.match and own.match.score >= best.score):
            return best.rows[best.inliers]
        own.match, own.doubtful = best, is_doubtful(best, [m for m in found if m.is_part])
        break
    return body[:0]


def is_held(die: Die, residual: Residual, body: Array) -> bool:
    """Whether it reaches in from away from the seats, where it is clear of what is under it."""
    points, settings = residual.in_work_frame(body), residual.settings
    above = points[:, 2] - die.overhead(settings)
    away = np.maximum(np.min([seat.distance(points) for seat in die.seats] or [above], 0), above)
    far = body[away > max(settings.flash_width, away.max() / 2)]
    if len(far) < residual.body_points:
        return False
    return bool(np.percentile(residual.excess[far], 10) > settings.min_object * 2)


def is_behind(residual: Residual, body: Array, other: Array, depth: float) -> bool:
    """Whether the two touch in the image, and are there less than that far apart in depth."""
    first, second = (residual.image.points[rows] for rows in (body, other))
    gap = 3 * residual.image.pitch_at(1)
    found, nearest = cKDTree(rays_of(second)).query(rays_of(first), distance_upper_bound=gap)
    steps = first[found < gap, 2] - second[nearest[found < gap], 2]
    return bool(len(steps) >= MIN_POINTS and abs(steps).min() < depth)


def kinds_of(die: Die, residual: Residual, bodies: list[Array], workpiece: Array) -> list[Reason]:
    """`workpiece` marks the points that are labelled forging, or that a taught part fits."""
    held = [is_held(die, residual, body) for body in bodies]
    tools = [body for body, own in zip(bodies, held, strict=True) if own]
    finger = FINGER * residual.settings.min_object
    smallest, kinds = min((seat.area for seat in die.seats), default=0.0), []
    for body, own in zip(bodies, held, strict=True):
        rows = body[workpiece[body]]
        if own or any(is_behind(residual, body, tool, finger) for tool in tools):
            points = residual.in_work_frame(rows)
            over_seat = np.any([seat.distance(points) == 0 for seat in die.seats] or [rows < 0], 0)
            holds_one = residual.image.area_of(rows[over_seat]) > smallest / 2
            kinds.append(Reason.UNMATCHED_WORKPIECE if holds_one else Reason.TOOL)
        else:
            is_one = len(rows) > len(body) / 2
            kinds.append(Reason.UNMATCHED_WORKPIECE if is_one else Reason.FOREIGN_OBJECT)
    return kinds


def blank_patch(die: Die, residual: Residual, stations: list[StationEvidence]) -> str:
    watched = die.watched(residual.settings)
    for each in stations:  # a part's own glare counts against the share of it that is seen
        watched = watched & ~each.seat.cells if each.match else watched
    least = residual.settings.max_blank * min((seat.area for seat in die.seats), default=np.inf)
    cells = residual.largest_blank(watched, least, die.overhead(residual.settings))
    if not (area := cells.sum() * die.empty.cell**2):
        return ""
    place = place_of(die.empty.points[die.empty.fill[0][cells]])
    text = f"a blank patch of {area * 1e4:.0f} cm2 at {place} could be a workpiece lost in glare"
    for each in stations:
        if not each.match and (each.seat.cells & cells).any():
            each.blank = text
    return text


def share_empty(die: Die, residual: Residual, seat: Seating, parts: list[Array]) -> float:
    """The least over its stages: a small billet could hide in a seat that is mostly in sight.

    A tall part's rays go on to the next station, whose own part may be what they meet.
    """
    rows = np.concatenate([np.empty(0, int), *parts])
    depth = apply(np.linalg.inv(die.sensor_pose), seat.points.mean(0))[2]
    behind = rows[residual.image.points[rows, 2] > depth]
    behind = behind[seat.distance(residual.in_work_frame(behind)) > 0]
    return min(residual.share_seen(cells & die.empty.fill[1], behind) for cells in seat.covered)


def gather(die: Die, residual: Residual, forging: Array) -> Evidence:
    """`forging` marks the image's points that PBNet labels so."""
    limits, workpiece = {each.name: each.limits for each in die.stations}, forging.copy()
    nearer = residual.nearer
    stations = [
        StationEvidence(seat, residual.with_limits(limits.get(seat.name, {}))) for seat in die.seats
    ]
    for own, station in zip(stations, die.stations, strict=False):
        for stage in station.stages:
            if not (own.match and own.match.explained.all() and is_close(own.match)):
                own.match = best_of([own.match, match_seat(stage, own.residual, nearer)])
    bodies = other_bodies(die, residual, stations)
    # A part that is nearly symmetric can fit its seat passably the wrong way round.
    passable = [
        match.rows[match.inliers]
        for match in (each.match for each in stations)
        if match and not is_close(match)
    ]
    if die.stations and (bodies or passable):
        for body in [*bodies[:MAX_SEARCHES], *passable]:
            workpiece[search_body(die, residual, stations, body)] = True
        bodies = other_bodies(die, residual, stations)
    for own in stations:
        if (first := own.match) and not own.doubtful:
            own.match, own.doubtful = right_way_round(first)
            if own.match is not first:
                bodies = other_bodies(die, residual, stations)

    def touched(rows: Array) -> list[StationEvidence]:
        points, margin = residual.in_work_frame(rows), residual.settings.seat_offset
        return [
            each
            for each in stations
            if np.count_nonzero(each.seat.distance(points) <= margin) >= residual.body_points / 2
        ]

    intruders = []
    for body, kind in zip(bodies, kinds_of(die, residual, bodies, workpiece), strict=True):
        points = residual.in_work_frame(body)
        intruders.append(Intruder(kind, place_of(points)))
        owners = touched(body)
        if not owners and stations and kind == Reason.UNMATCHED_WORKPIECE:
            nearest = min(stations, key=lambda each: each.seat.distance(points).min())
            owners = [] if nearest.match else [nearest]  # it lies beside that seat
        for own in owners:
            own.intruders.append(intruders[-1])
    parts = [each.match.rows[each.match.explained] for each in stations if each.match]
    for own in stations:
        own.seen = own.match.seen if own.match else share_empty(die, residual, own.seat, parts)
        if own.match and own.match.seat.offset > own.residual.settings.seat_offset:
            rows = own.match.rows[own.match.inliers]
            stray = Intruder(Reason.UNMATCHED_WORKPIECE, place_of(residual.in_work_frame(rows)))
            for other in touched(rows):
                other.intruders += [stray] * (other is not own and not other.match)
    return Evidence(stations, intruders, blank_patch(die, residual, stations))
