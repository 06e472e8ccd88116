"""Scenes from closed formulas, which share no code with the simulators that trained the models."""

import numpy as np

HOLES = [(0.02, 0.02, 0.004), (0.07, 0.022, 0.0075), (0.03, 0.055, 0.011), (0.08, 0.06, 0.0025)]


def plate(holes=HOLES, pitch=(0.00025, 0.00025), size=(0.1, 0.08), cut=None, floor=None, seed=0):
    """A flat sheet at z = 0 without its holes (x, y, radius) and whatever `cut(x, y)` marks."""
    rng = np.random.default_rng(seed)
    x, y = np.meshgrid(
        *(np.arange(rng.random() * p, s, p) for p, s in zip(pitch, size, strict=True))
    )
    x, y = x.ravel(), y.ravel()
    void = cut(x, y) if cut else np.zeros(len(x), bool)
    for centre_x, centre_y, radius in holes:
        void |= np.hypot(x - centre_x, y - centre_y) < radius
    points = np.column_stack([x, y, rng.normal(0, 1.5e-5, len(x)) - void * (floor or 0)])
    return (points if floor else points[~void]).astype(np.float32)


def errors(found, holes=HOLES):
    """The worst centre and radius error in mm. There must be exactly those holes."""
    assert len(found) == len(holes)
    pairs = [
        (min(found, key=lambda h: np.hypot(*(h.center[:2] - true[:2]))), true) for true in holes
    ]
    centres = [np.linalg.norm(hole.center - [*true[:2], 0]) for hole, true in pairs]
    return max(centres) * 1e3, max(abs(hole.radius - true[2]) for hole, true in pairs) * 1e3


def nominals_text(holes=HOLES, tolerance=0.2, position=0.8, **columns):
    limits = {"tolerance": tolerance, "position": position} | columns
    rows = [
        f"H{k},{x * 1e3:g},{y * 1e3:g},{r * 2e3:g},{','.join(map(str, limits.values()))}"
        for k, (x, y, r) in enumerate(holes)
    ]
    return f"name,x,y,diameter,{','.join(limits)}\n" + "\n".join(rows) + "\n"


def relief(height, pitch=0.0002, low=(-0.01, -0.01), high=(0.11, 0.09), seed=0):
    """The surface z = height(x + iy), seen from above, without points where that is NaN."""
    rng = np.random.default_rng(seed)
    x, y = np.meshgrid(
        *(np.arange(a + rng.random() * pitch, b, pitch) for a, b in zip(low, high, strict=True))
    )
    z = height(x + 1j * y) + rng.normal(0, 1.5e-5, x.shape)
    return np.column_stack([x.ravel(), y.ravel(), z.ravel()])[np.isfinite(z.ravel())]


def sheet(places, below=np.nan):
    """Heights of the plate with its holes, over a table at `below`."""
    solid = (abs(places.real - 0.05) < 0.05) & (abs(places.imag - 0.04) < 0.04)
    for x, y, radius in HOLES:
        solid &= abs(places - complex(x, y)) > radius
    return np.where(solid, 0, below)


def die(billet=None, count=10_000, seed=0):
    """Points and labels of a block with an oval bowl, and a round bar at (x, y, height of axis)."""
    rng = np.random.default_rng(seed)
    side = int(np.sqrt(count))
    x, y = np.mgrid[-0.24 : 0.24 : side * 1j, -0.2 : 0.2 : side * 1j].reshape(2, -1)
    bowl = -0.025 * np.sqrt(np.maximum(1 - (x / 0.1) ** 2 - (y / 0.045) ** 2, 0))
    z = np.where((abs(x) < 0.19) & (abs(y) < 0.15), bowl, -0.12)
    labels = np.where(bowl < -0.001, 2, 0)
    if billet:
        across = y - billet[1]
        on = (abs(x - billet[0]) < 0.06) & (abs(across) < 0.018)
        z = np.where(on, billet[2] + np.sqrt(np.maximum(0.018**2 - across**2, 0)), z)
        labels[on] = 1
    return (np.column_stack([x, y, z]) + rng.normal(0, 2e-4, (len(x), 3))).astype(
        np.float32
    ), labels
