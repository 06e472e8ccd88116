"""Results as JSON and CSV. JSON is in metres, like the API; CSV is for people, in millimetres."""

import csv
import io
import json
import math
from dataclasses import asdict
from datetime import datetime, timezone
from typing import TYPE_CHECKING, Any

import numpy as np

from forge_perception import __version__
from forge_perception.arrays import Array
from forge_perception.cloud.transforms import to_pose
from forge_perception.holes.settings import ScanSettings
from forge_perception.text_enum import TextEnum

if TYPE_CHECKING:
    from forge_perception.forging.result import Body, Segmentation, StationResult
    from forge_perception.forging.segmenter import Segmenter
    from forge_perception.holes.result import Inspection
    from forge_perception.holes.scan.collector import Scan

FORMAT_VERSION = 1
FIGURES = ("radius", "radius_sigma", "center_sigma", "roundness", "coverage", "confidence")
TABLE_VERDICTS = ("measured", "pass", "fail", "undecided", "extra")
Record = dict[str, Any]


def plain(value: Any) -> Any:
    """In JSON's own types, with null for what is not finite."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, TextEnum):
        return str(value)
    if isinstance(value, dict):
        return {key: plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [plain(each) for each in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def to_json(value: Any, indent: int | None = 1) -> str:
    return json.dumps(plain(value), indent=indent, allow_nan=False)


def heading(source: Record) -> Record:
    made = datetime.now(timezone.utc).isoformat(timespec="seconds")
    return {
        "format_version": FORMAT_VERSION,
        "software": f"forge_perception {__version__}",
        "made": made,
        **source,
    }


def body_record(body: "Body") -> Record:
    return asdict(body) | {"pose": to_pose(body.pose), "box": to_pose(body.box)}


def station_record(station: "StationResult") -> Record:
    """Its pose and its motion are in the input's frame."""
    body = station.workpiece
    return {
        "state": str(station.state),
        "stage": station.stage,
        "reason": str(station.reason),
        "code": station.reason.code,
        "detail": station.detail,
        "limits": station.limits,
        "pose": None if station.pose is None else to_pose(station.pose),
        "motion": station.motion,
        "symmetry": body and body.symmetry,
        "seat": body and body.seat and asdict(body.seat),
    }


def segmentation_record(result: "Segmentation", segmenter: "Segmenter", source: Record) -> Record:
    counts = {
        name: np.count_nonzero(result.labels == label)
        for label, name in enumerate(segmenter.classes)
    }
    return heading(source) | {
        "state": str(result.state),
        "reason": result.reason,
        "code": result.code.code,
        "clear": result.clear,
        "stations": {name: station_record(each) for name, each in result.stations.items()},
        "points": len(result.labels),
        "counts": counts | {"invalid": len(result.labels) - sum(counts.values())},
        "workpieces": [body_record(body) for body in result.workpieces],
        "cavities": [body_record(body) for body in result.cavities],
        "sensor_pose": to_pose(result.sensor_pose),
        "settings": asdict(segmenter.settings),
        "model_sha256": segmenter.model.sha256,
    }


def hole_verdicts(inspection: "Inspection") -> list[tuple[str, str]]:
    """The name and verdict of each measured hole."""
    own = {check.hole: (check.nominal.name, str(check.verdict)) for check in inspection.checks}
    return [own.get(k, ("", "extra" if own else "measured")) for k in range(len(inspection.holes))]


def hole_table(inspection: "Inspection") -> Array:
    """One float32 record per hole. `verdict` indexes TABLE_VERDICTS."""
    names = ["x", "y", "z", "normal_x", "normal_y", "normal_z", *FIGURES, "verdict"]
    rows = [
        (
            *hole.center,
            *hole.normal,
            *(getattr(hole, figure) for figure in FIGURES),
            TABLE_VERDICTS.index(verdict),
        )
        for hole, (_, verdict) in zip(inspection.holes, hole_verdicts(inspection), strict=True)
    ]
    return np.array(rows, [(name, "<f4") for name in names])


def table_record(table: Array) -> Record:
    """As much of an inspection's record as a hole table holds."""
    holes = [
        {
            "center": [x, y, z],
            "normal": [nx, ny, nz],
            "diameter": 2 * figures[0],
            "verdict": TABLE_VERDICTS[int(verdict)],
        }
        | dict(zip(FIGURES, figures, strict=True))
        for x, y, z, nx, ny, nz, *figures, verdict in table.tolist()
    ]
    return {"holes": holes, "checks": []}


def scan_source(scan: "Scan", settings: ScanSettings) -> Record:
    calibration = (
        {"hand_eye": settings.hand_eye, "time_offset": settings.time_offset}
        if scan.profiles
        else {}
    )
    return {
        "stamp": scan.stamp,
        "frame": scan.frame,
        "profiles": scan.profiles,
        "dropped": scan.dropped,
        "calibration": calibration,
    }


def inspection_record(inspection: "Inspection", source: Record) -> Record:
    settings = inspection.settings
    holes = [
        {"name": name, "verdict": verdict, "diameter": hole.diameter}
        | vars(hole)
        | {"inside": str(hole.inside)}
        for hole, (name, verdict) in zip(inspection.holes, hole_verdicts(inspection), strict=True)
    ]
    alignment = None if inspection.part_pose is None else settings.datums or "best fit, no datum"
    return heading(source) | {
        "serial": settings.serial,
        "verdict": str(inspection.verdict),
        "reason": inspection.reason,
        "code": inspection.code.code,
        "alignment": alignment,
        "part_pose": None if inspection.part_pose is None else to_pose(inspection.part_pose),
        "holes": holes,
        "checks": [
            asdict(check) | {"verdict": str(check.verdict), "code": check.code.code}
            for check in inspection.checks
        ],
        "gap": inspection.gap,
        "calibration": {"edge_offset": settings.edge_offset, "edge_sigma": settings.edge_sigma}
        | source.get("calibration", {}),
        "settings": asdict(settings),
        "model_sha256": inspection.model_sha256,
    }


def in_mm(lengths: Record) -> Record:
    return {
        f"{key}_mm": plain(round(size * 1e3, 4)) if isinstance(size, float) else None
        for key, size in lengths.items()
    }


def hole_rows(record: Record) -> list[Record]:
    """One row per nominal hole, then one per other hole, in millimetres."""
    checked = {check["hole"] for check in record["checks"]}
    others = [{"hole": k} for k in range(len(record["holes"])) if k not in checked]
    rows = []
    for check in record["checks"] + others:
        hole = {} if check["hole"] is None else record["holes"][check["hole"]]
        nominal = check.get("nominal", {})
        lengths = dict(zip("xyz", hole.get("center", check.get("center")), strict=True)) | {
            "diameter": hole.get("diameter"),
            "diameter_u95": hole and 4 * hole["radius_sigma"],
            "nominal": nominal.get("diameter"),
            "smallest": nominal.get("smallest"),
            "largest": nominal.get("largest"),
            "position": check.get("position"),
            "position_limit": check.get("position_limit"),
            "position_u95": check.get("position_uncertainty"),
            "center_sigma": hole.get("center_sigma"),
            "roundness": hole.get("roundness"),
        }
        row = {
            "name": nominal.get("name") or f"({check['hole'] + 1})",
            "verdict": check.get("verdict") or hole["verdict"],
        }
        row |= in_mm(lengths)
        row |= dict(
            zip(
                ("nx", "ny", "nz"),
                plain(np.round(hole.get("normal", [np.nan] * 3), 5)),
                strict=True,
            )
        )
        row |= {key: round(hole[key], 3) if hole else None for key in ("coverage", "confidence")}
        gauged = {key: hole.get(key) for key in ("pin", "min_size", "max_size", "floor_depth")}
        gauged["size_u95"] = 2 * hole["size_sigma"] if "size_sigma" in hole else None
        row |= {"reason": check.get("reason", ""), "hole": check["hole"]}
        rows.append(row | {"gauged": in_mm(gauged) | {"inside": hole.get("inside")}})
    return rows


def inert(cell: Any) -> Any:
    """Keeps a spreadsheet from running text as a formula."""
    risky = isinstance(cell, str) and (
        cell.lstrip().startswith(tuple("=+-@")) or cell.startswith(tuple("\t\r\n"))
    )
    return f"'{cell}" if risky else cell


def to_csv(record: Record) -> str:
    """Every row carries the part's own facts, so that files can be joined end to end."""
    shared = {
        key: record.get(key)
        for key in ("serial", "source", "made", "model_sha256", "format_version")
    }
    shared |= {"part_verdict": record["verdict"], "part_reason": record["reason"]}
    shared |= {key: to_json(record[key], None) for key in ("calibration", "settings")}
    rows = [
        {key: cell for key, cell in row.items() if key not in ("hole", "gauged")}
        | shared
        | row.get("gauged", {})
        for row in hole_rows(record) or [{}]
    ]
    text = io.StringIO()
    # Text is quoted, so that a spreadsheet which splits at semicolons cannot cut a formula out of
    # it.
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(
        [list(rows[0]), *(map(inert, row.values()) for row in rows)]
    )
    return text.getvalue()
