"""What each part of the default method earns: the referee's grades with that part left out.

A part is left out by an edit to a copy of the package, so the product has no switch for it.
"""

import json
import pickle
import shutil
import subprocess
import sys
import tempfile
from dataclasses import asdict
from pathlib import Path

from conformal_ros.messages.autoware import decode_objects
from support.needs import ROOT, SHARED

NETWORK = "core/model/network/"
# The file, the text and its replacement; or settings.
PARTS = {
    "Nothing": {},
    "The network (`scale: learned`)": {"scale": "learned"},
    "The prior": (
        "storage/prior.py",
        "np.load(PRIOR)",
        "np.load(PRIOR) * (np.arange(2496) < 1536)",
    ),
    "Online learning": ("core/model/scales/network.py", "memory, may_train)", "memory, False)"),
    "Neighbours": (NETWORK + "neighbours.py", "_MOST_IN_A_CELL = 24", "_MOST_IN_A_CELL = 0"),
    "The shift of the centre": (NETWORK + "outputs.py", "AXIS_GAIN = 0.5,", "AXIS_GAIN = 0.0,"),
    "Tempering": (NETWORK + "shapes.py", "_TEMPER = 0.55", "_TEMPER = 1.0"),
    "Smoothing of sizes": (NETWORK + "shapes.py", "_FALL = 0.5", "_FALL = 1e9"),
    "θ (`adaptation: none`)": {"adaptation": "none"},
    "Ageing of the window": ("core/data/method.py", '"memory"] = 60.0', '"memory"] = 1e9'),
    "Setting off": {"set_off_acceleration": 0},
}
FIGURES = [("roads", n) for n in ("coverage", "area_ratio", "blocked", "sets_off", "jumps")]
FIGURES += [("crowds", "coverage"), ("crowds", "area_ratio")]


def measure() -> list[list[str]]:
    if not SHARED.exists():
        return [["Not measured"], ["../shared is absent"]]
    rows = [["Left out", *(f"{suite}: {name.replace('_', ' ')}" for suite, name in FIGURES)]]
    with tempfile.TemporaryDirectory() as folder:
        for part, change in PARTS.items():
            shutil.copytree(
                ROOT / "conformal_ros", Path(folder, "conformal_ros"), dirs_exist_ok=True
            )
            if isinstance(change, tuple):
                path = Path(folder, "conformal_ros", change[0])
                assert change[1] in path.read_text(), part
                path.write_text(path.read_text().replace(*change[1:]))
            settings = json.dumps(change if isinstance(change, dict) else {})
            program = "from benchmarks.ablation import grade; grade()"
            env = {
                "PYTHONPATH": f"{ROOT}:{ROOT / 'test'}:{SHARED / 'referee'}",
                "HOME": str(Path.home()),
            }
            command = [sys.executable, "-B", "-c", program, settings]
            means = json.loads(subprocess.check_output(command, cwd=folder, env=env))
            rows.append([part, *(f"{means[suite][name]:.3f}" for suite, name in FIGURES)])
    return rows


def grade() -> None:
    """Prints the referee's mean rows for the package in the working folder."""
    import referee

    from conformal_ros import Engine, Settings
    from support import wire

    means = {}
    for suite, paths in referee.SUITES.items():
        grades = []
        for path in paths:
            if not (kept := Path(path.stem)).exists():
                referee.write_objects(recording := referee.load(path), bag := Path(f"{kept}_bag"))
                messages = wire.read_bag(bag, "/perception/object_recognition/objects")
                kept.write_bytes(pickle.dumps((recording, messages)))
            recording, messages = pickle.loads(kept.read_bytes())
            grid = {"step": round(recording.lead[0], 3), "horizon": round(recording.lead[-1], 3)}
            engine = Engine(Settings(**grid, **json.loads(sys.argv[1])))
            tables = (engine.step(decode_objects(raw)[0]) for raw in messages)
            grades.append(referee.grade(recording, ((t.stamp, t.rows) for t in tables), 0.1))
        means[suite] = asdict(referee.mean_of(grades))
    print(json.dumps(means))
