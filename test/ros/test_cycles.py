"""The real nodes under late, lost and repeated data. FORGE_CYCLES lengthens the random runs."""

import os
import re
import time
from random import Random

import pytest
import shapes
from nodes import cloud, running
from presses import at, forging, frame

# isort: split
from diagnostic_msgs.msg import DiagnosticStatus
from sensor_msgs.msg import PointCloud2
from std_srvs.srv import Trigger

from forge_perception.cloud.timeline import stamp_of
from forge_perception.forging.result import Reason
from forge_perception.ros.demo import table_of, values_of

CYCLES = int(os.environ.get("FORGE_CYCLES", "0"))
MINUTE = 60 * 10**9
PLATES = {
    "pass": shapes.plate(),
    "fail": shapes.plate([(x, y, r + 0.0004) for x, y, r in shapes.HOLES]),
}
SCENES = {
    "empty": frame(),
    "seated": frame(at("left", forging())),
    "misplaced": frame(at("left", forging(), z=0.02)),
}


def schedule(faults):
    """Each fault once, or CYCLES of them, of which a few are restarts."""
    rng = Random(0)
    drawn = rng.choices(faults, [0.2 if each == "restart" else 1 for each in faults], k=CYCLES)
    return rng, drawn or faults


def published(rig, reply):
    """The message on the state's or the verdict's topic that a reply names."""
    cycle = re.search(r"\(cycle (\d+)\)", reply.message)[1]
    rig.until(lambda: any(values_of(each)["cycle"] == cycle for each in rig.answers))
    (message,) = (each for each in rig.answers if values_of(each)["cycle"] == cycle)
    return message


@pytest.fixture(scope="module")
def scanner(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scanner")
    (folder / "n.csv").write_text(shapes.nominals_text())
    (folder / "p.yaml").write_text(
        "/**/hole_inspector:\n  ros__parameters:\n    serial: 0042\n    robot_sigma: 4e-05\n"
        "    toward_sensor: [0, 0, 0.15]\n    restart_file: restart.json\n    edge_sigma: 2e-6\n"
    )
    with running("hole_inspector", "--params-file", folder / "p.yaml") as rig:
        rig.connect().nominals = str(folder / "n.csv")
        yield rig


def test_a_serial_is_kept_as_typed_or_refused(scanner):
    assert scanner.ask(cloud(PLATES["pass"]))["serial"] == "0042"
    assert "quote it" in scanner.set("serial", 34).reason


def test_a_commanded_scan_has_one_verdict_by_the_settings_at_its_finish(scanner):
    assert scanner.set("nominals", "").successful
    scanner.answers.clear()
    scanner.call("start_scan")
    for verdict in ("fail", "pass"):
        scanner.input.publish(cloud(PLATES[verdict]))
    scanner.pause(0.5)
    assert scanner.set("nominals", scanner.nominals).successful
    assert scanner.set("serial", "late").successful
    reply = scanner.call("finish_scan")
    values = values_of(published(scanner, reply))
    assert (reply.success, values["verdict"], values["serial"]) == (False, "fail", "late")
    assert len(scanner.answers) == 1


def test_no_scan_is_answered_from_another_parts_surface(scanner):
    rng, faults = schedule(["late", "stale", "lost", "repeat", "restart", "late", "none", "abort"])
    assert scanner.set("nominals", scanner.nominals).successful
    earlier, owed = cloud(PLATES["pass"]), False
    for number, fault in enumerate(faults):
        verdict, missing = rng.choice(list(PLATES)), fault in ("stale", "lost")
        # After a surface that never came, the node waits for it once more, for the whole timeout.
        assert scanner.set("finish_timeout", 1.0 if missing or owed else 30.0).successful
        if fault == "abort":
            assert scanner.call("start_scan").success
            scanner.input.publish(cloud(PLATES["pass"]))
        assert scanner.call("start_scan").success
        if fault == "restart":
            scanner.kill_and_restart()
        if fault in ("repeat", "lost"):
            scanner.input.publish(earlier)
        own = cloud(PLATES[verdict], stamp=time.time_ns() - MINUTE * (fault == "stale"))
        late = fault == "late" and not owed
        if not late and fault != "lost":
            scanner.input.publish(own)
        assert scanner.set("serial", str(number)).successful
        reply = scanner.call_async("finish_scan")
        if late:
            scanner.pause(0.8)
            own = rng.choice([own, cloud(PLATES[verdict])])  # stamped at its pass, or when sent
            scanner.input.publish(own)
        scanner.until(reply.done)
        reply, earlier, owed = reply.result(), own, missing
        if missing or fault == "restart":
            assert (reply.success, reply.message[:5]) == (False, "error"), (number, fault)
            continue
        message = published(scanner, reply)
        assert (reply.success, message.status[0].message) == (verdict == "pass", verdict), number
        assert (stamp_of(message), values_of(message)["serial"]) == (stamp_of(own), str(number))
    cycles = [int(values_of(each)["cycle"]) for each in scanner.answers]
    assert cycles == sorted(set(cycles))
    assert int(scanner.diagnosis()["restarts"]) == faults.count("restart")


@pytest.fixture(scope="module")
def press(die_file):
    with running(
        "forging_segmenter", die=die_file, capture_service="take", capture_timeout=3
    ) as rig:
        yield rig.connect()


def test_a_repeated_or_late_frame_gets_labels_and_no_state(press):
    labeled = press.listen(PointCloud2, "labeled")
    first = cloud(SCENES["seated"])
    assert press.ask(first)["state"] == "seated"
    press.at_stamp(labeled, first)
    old = cloud(SCENES["seated"], stamp=time.time_ns() - MINUTE)
    for message, cause in ((first, "repeated"), (old, "out of order")):
        press.answers.clear()
        labeled.clear()
        values = press.ask(message)
        assert (values["state"], int(values["code"])) == ("unknown", Reason.STALE_FRAME.code)
        assert {each.message for each in press.answers[-1].status} == {"unknown"}
        assert 1 in table_of(press.at_stamp(labeled, message))["label"]
        assert press.diagnosed(cause)["level"] == DiagnosticStatus.ERROR
    assert press.ask(cloud(SCENES["empty"]))["state"] == "empty"


def test_a_bag_that_loops_is_still_judged(press):
    for _ in range(3):
        press.answers.clear()
        states = [press.ask(cloud(SCENES["empty"], stamp=k * 10**9))["state"] for k in (1, 2, 3, 4)]
        assert (states[0], states[2:]) == ("unknown", ["empty"] * 2)


def test_a_streaming_cameras_next_frame_answers_a_capture(press):
    before, reply = cloud(SCENES["seated"]), press.call_async("capture")
    press.input.publish(before)
    while not press.node.wait(reply.done, 0.3):
        press.input.publish(cloud(SCENES["empty"]))
    assert reply.result().message.startswith("empty")


def test_no_capture_is_answered_from_another_frame(press):
    rng, faults = schedule(["none", "fail", "other", "overtaken", "frozen", "restart", "none"])
    sent, pending = [cloud(SCENES["seated"])], []

    def send(message):
        sent.append(message)
        press.input.publish(message)

    def take(_, response):
        if fault in ("other", "overtaken"):
            send(cloud(SCENES["seated" if state == "empty" else "empty"]))
            time.sleep(0.3)
        if fault == "frozen":
            send(sent[-1])
        elif fault == "fail":
            send(cloud(SCENES["seated"]))
        else:
            own.append(cloud(SCENES[state]))
            (pending.append if fault == "overtaken" else send)(own[-1])
        response.success, response.message = fault != "fail", "the laser is too hot"
        return response

    press.node.create_service(Trigger, "take", take)
    press.ask(sent[0])
    press.pause(1.0)
    for number, fault in enumerate(faults):
        state, own = rng.choice(list(SCENES)), []
        if fault == "restart":
            press.kill_and_restart()
        reply = press.call_async("capture")
        while not reply.done():
            press.until(lambda reply=reply: reply.done() or pending)
            if pending:
                press.pause(0.2)
                send(pending.pop())
        reply = reply.result()
        if cause := {"fail": "the laser is too hot", "frozen": "repeated"}.get(fault):
            assert (reply.success, cause in reply.message) == (False, True), (number, reply)
            press.until(lambda: stamp_of(press.answers[-1]) == stamp_of(sent[-1]))
            assert values_of(press.answers[-1])["state"] == "unknown"
            continue
        message = published(press, reply)
        assert (reply.success, message.status[0].message) == (state != "misplaced", state), number
        assert stamp_of(message) in map(stamp_of, own)
