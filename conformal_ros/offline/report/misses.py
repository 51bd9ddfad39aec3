"""The misses and their scenes, as misses.csv and as the data of the report's list and player."""

import base64
import gzip
import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from conformal_ros.config.settings import CLASSES
from conformal_ros.core.data.method import SECOND
from conformal_ros.offline.metrics.audit import Findings
from conformal_ros.offline.metrics.misses import TAGS
from conformal_ros.offline.metrics.moments import NAMED, WORST, chosen
from conformal_ros.offline.metrics.summary import all_misses
from conformal_ros.offline.metrics.verdict import Figures

MOST_LISTED = 100_000  # in the report, where they take up to 3 MB
_MOST_BYTES = 5e6  # of the scenes that were not named
_FORMULA = ("=", "+", "-", "@", "\t", "\r")
_OF_THE_LIST = [
    "miss",
    "recording",
    "topic",
    "id",
    "class",
    "metres_outside",
    "stamp",
    "predictions",
]


def stamp_text(nanoseconds: int) -> str:
    seconds, rest = divmod(abs(nanoseconds), SECOND)
    return f"{'-' * (nanoseconds < 0)}{seconds}.{rest:09d}"


def listed(replays: Sequence[Findings], bags: Sequence[str]) -> pd.DataFrame:
    """The rows of misses.csv, by replay and run. `bags` has the regions bag of each replay."""
    misses = all_misses(replays).set_index(["replay", "run"], drop=False)
    as_bits = misses[TAGS].to_numpy(bool) @ 2 ** np.arange(len(TAGS))
    tags, kind = np.unique(as_bits, return_inverse=True)
    names = ["; ".join(tag for n, tag in enumerate(TAGS) if bits >> n & 1) for bits in tags]
    columns = {
        "miss": np.arange(1, len(misses) + 1),
        **{name: misses[name] for name in ("recording", "topic", "id")},
        "class": np.take(CLASSES, misses["label"].to_numpy(int)),
        "metres_outside": misses["outside"].astype(float).round(3),
        "situations": np.array(names, object)[kind],
        "predictions": misses["predictions"],
        "stamp": misses["stamp"].map(stamp_text),
        **{f"{end}_stamp": misses[end].map(stamp_text) for end in ("first", "last")},
        "frame_id": misses["frame"],
        **{axis: misses[axis].round(2) for axis in "xy"},
        "bag": np.array(bags, object)[misses["replay"].to_numpy(int)],
        "bag_seconds": misses["time"].round(2),
    }
    return pd.DataFrame(columns, misses.index)


def write_csv(path: Path, misses: pd.DataFrame) -> None:
    """An apostrophe keeps a spreadsheet from running a name as a formula."""
    names = ("recording", "topic", "id", "frame_id")
    safe = {
        c: [f"'{n}" if n.startswith(_FORMULA) else n for n in misses[c].tolist()] for c in names
    }
    misses.assign(**safe).to_csv(path, index=False, errors="backslashreplace")


def explorer(replays: Sequence[Findings], misses: pd.DataFrame) -> Figures:
    """What the page's scripts read: the packed `list`, and the `scenes`, each with its `data`."""
    cut = {(n, s.moment): s for n, replay in enumerate(replays) for s in replay.scenes}
    kept = chosen({key: scene.moment for key, scene in cut.items()})
    scenes, size = list[Figures](), 0
    for number, moment in sorted(kept, key=lambda key: key[1].key[0] != WORST):
        replay, scene, kind = replays[number], cut[number, moment], moment.key[0]
        if size > _MOST_BYTES and kind != NAMED:
            continue
        settings, miss = replay.settings, misses["miss"].get((number, moment.run), 0)
        box = settings.robot_length, settings.robot_width
        about = {
            "stamp": stamp_text(moment.stamp),
            "ego": box if settings.robot_length else [2 * settings.robot_radius, None],
            "limit": 100 * settings.contact_limit,
            "groups": replay.groups,
            "classes": CLASSES,
        }
        data = _packed(about, bodies=scene.bodies, regions=scene.regions, plans=scene.plans)
        typical = f"A typical moment, at {moment.stamp / SECOND:.0f}"
        title = moment.key[1] if kind == NAMED else typical
        scenes.append({"kind": kind, "miss": int(miss), "title": title, "data": data})
        size += len(data)
    rows = misses[[*_OF_THE_LIST, "situations", "bag_seconds"]][:MOST_LISTED]
    return {"list": _packed({}, misses=rows), "scenes": scenes, "count": len(misses)}


def _packed(about: Figures, **tables: pd.DataFrame) -> str:
    """JSON, gzipped, in base64. A table is its columns, which pack far better than rows."""

    def columns(table: pd.DataFrame) -> str:
        texts = {c: table[c].to_json(orient="values", double_precision=2) for c in table}
        return "{" + ",".join(f'"{name}":{text}' for name, text in texts.items()) + "}"

    parts = ",".join(f'"{name}":{columns(table)}' for name, table in tables.items())
    text = f'{{"about":{json.dumps(about)},"tables":{{{parts}}}}}'
    return base64.b64encode(gzip.compress(text.encode(), 4, mtime=0)).decode()
