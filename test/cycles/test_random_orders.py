"""Whatever the order of calls, data and faults, no safe answer rests on another cycle's data."""

from collections import Counter
from random import Random

from cells import Press, Scanner, parts_in

ORDERS = 10_000


def scans(rng, tally):
    """Two parts. Only a driver that stamps what it sends has to keep within `finish_timeout`."""
    driver = rng.choice(["profiles", "surfaces", "surfaces", "stamps when sent"])
    surfaces, faulty = rng.choice([1, 1, 2]), rng.random() < 0.8
    cell, finished = Scanner(min_surfaces=surfaces), []

    def fault(share):
        return faulty and rng.random() < share

    def restart():
        cell.wait(3)
        cell.restart()

    for part in (1, 2):
        forgets = not cell.node.cycles.window and fault(0.1)
        life = cell.node if not forgets and cell.call("start")[0] else None
        delays = [rng.uniform(0, rng.choice([0.05, 0.9, 2.9]))]
        if driver != "stamps when sent":
            delays = [rng.uniform(4, 12)] if fault(0.2) else delays
            delays += [rng.uniform(0, 12)] * fault(0.3)  # repeated
        for _ in range(1 if driver == "profiles" else surfaces):
            cell.wait(rng.uniform(0.01, 0.5))
            if fault(0.15):
                continue  # lost
            if driver == "profiles":
                cell.sweep(part, *delays, profiles=4)
            else:
                cell.surface(part, *delays, age=0 if driver == "surfaces" else None)
        cell.wait(rng.choice([0.001, rng.random()]))
        if fault(0.1):
            restart()
        if fault(0.1) and not forgets:
            continue  # the controller gives this part up
        cell.name(part)
        answers = cell.call("finish", wait=False)
        finished.append((part, life is cell.node, answers, cell.node))
        cell.name(-1)
        cell.wait(rng.choice([0, 60]), lambda answers=answers: answers)
    cell.wait(60, lambda: all(answers for *_, answers, _ in finished))

    for part, has_own_start, answers, node in finished:
        assert len(answers) == 1 or node is not cell.node
        if answers and not isinstance(answers[0], tuple) and not answers[0].error:
            assert has_own_start
            assert (set(parts_in(answers[0])), answers[0].ticket.part) == ({part}, part)
            tally["judged"] += 1
        else:
            assert faulty
            tally["refused"] += 1


def captures(rng, tally):
    faulty = rng.random() < 0.8
    cell = Press(rng.uniform(0.1, 0.9), capture_rate=rng.choice([0, 0, 1]))

    def fault(share):
        return faulty and rng.random() < share

    def faults():
        delays = [rng.uniform(0, 12 if fault(0.2) else 0.3)] * (not fault(0.1))
        return {
            "error": "no light" if fault(0.15) else None,
            "delays": delays + [rng.uniform(0, 5)] * fault(0.2),
            "saving": rng.uniform(0, 3) * fault(0.2),
        }

    cell.faults = faults
    for scene in (1, 2, 3):
        for _ in range(rng.choice([0, 0, 1, 2])):  # other clients, whose captures succeed
            cell.serve(**faults() | {"error": None})
        cell.wait(rng.random())
        if fault(0.1):
            cell.restart()
        cell.scene = scene
        success, shown = cell.ask()
        assert shown == scene if success else faulty
        tally["judged" if success else "refused"] += 1


def check(play):
    tally = Counter()
    for seed in range(ORDERS):
        try:
            play(Random(seed), tally)
        except AssertionError as error:
            raise AssertionError(f"seed {seed}") from error
    assert tally["judged"] > tally["refused"] > ORDERS / 10


def test_scans():
    check(scans)


def test_captures():
    check(captures)
