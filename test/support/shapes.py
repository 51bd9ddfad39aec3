"""Tables written by hand, and their geometry in shapely."""

import numpy as np
import shapely
from shapely import affinity

from conformal_ros import Regions, agent_ids
from conformal_ros.core.data.regions import ROW


def table(time, *tubes):
    """Each tube gives `x` at 0, 1, 2... seconds, and any other columns. Sizes default to 1."""
    parts = [np.zeros(0, ROW)]
    for tube in tubes:
        rows, columns = np.zeros(len(tube["x"]), ROW), dict(tube)
        rows["t"], rows["id"] = np.arange(len(rows)), agent_ids([columns.pop("name", "a")])
        sizes = dict.fromkeys(["half_length", "half_width", "body_length", "body_width"], 1)
        for name, values in (
            {"alpha": 0.1, "probability": 1, "spread": 0.27} | sizes | columns
        ).items():
            rows[name] = values
        parts.append(rows)
    return Regions(round(time * 1e9), "map", np.concatenate(parts, dtype=ROW))


def random_tubes(random, count, extent=30):
    """For `table`: three steps each, of every shape, and with round bodies among them."""
    sizes = ("yaw", "body_yaw", "half_length", "half_width")
    return [
        {"name": n, "shape": n % 2, "flags": 16 * (n % 3 == 0), "probability": random.random()}
        | {axis: random.uniform(0, extent) + random.normal(0, 2, 3) for axis in "xy"}
        | {name: random.uniform(0.1, 3, 3) for name in sizes}
        | {name: random.uniform(0.3, 4) for name in ("body_length", "body_width")}
        for n in range(count)
    ]


def body(length, width, yaw, x=0.0, y=0.0):
    box = shapely.box(-length / 2, -width / 2, length / 2, width / 2)
    return affinity.translate(affinity.rotate(box, float(yaw), (0, 0), use_radians=True), x, y)


def region(row):
    unit = shapely.box(-1, -1, 1, 1) if row["shape"] else shapely.Point(0, 0).buffer(1, 64)
    scaled = affinity.scale(unit, float(row["half_length"]), float(row["half_width"]))
    turned = affinity.rotate(scaled, float(row["yaw"]), (0, 0), use_radians=True)
    return affinity.translate(turned, row["x"], row["y"])


def grown(a, b):
    """The Minkowski sum of two convex polygons."""
    corners = shapely.get_coordinates(a)[:, None] + shapely.get_coordinates(b)
    return shapely.linestrings(corners.reshape(-1, 2)).convex_hull
