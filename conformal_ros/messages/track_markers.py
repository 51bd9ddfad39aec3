"""What is particular to a tracker that publishes only RViz markers."""

import numpy as np

from conformal_ros.errors import InputError
from conformal_ros.messages.decoder import text_of
from conformal_ros.messages.track_columns import Columns

_ADD, _MESH = 0, 10
_BODIES = (1, 2, 3, _MESH)  # cubes, spheres, cylinders and meshes; the rest is decoration
_REMEMBERED = 2**16  # ids


class MarkerTracks:
    def __init__(self) -> None:
        self._first_namespace: dict[object, bytes] = {}  # of each id
        self._ever_had_bodies, self._was_empty = False, False

    def bodies(self, columns: Columns) -> Columns | None:
        """The markers that are agents; None for a deletion that may only make room for new ones."""
        added = columns["action"][:, 0] == _ADD
        bodies = added & (columns["kind"] == _BODIES).any(axis=1)
        if added.any() and not bodies.any() and not self._ever_had_bodies:
            cause = "none of its markers is a cube, sphere, cylinder or mesh, which are the agents"
            raise InputError(cause, "type")
        was_empty, self._was_empty = self._was_empty, not bodies.any()
        self._ever_had_bodies |= not self._was_empty
        if len(added) and not added.any() and not was_empty:
            return None
        if "size" in columns:  # a mesh's scale is only a factor
            columns["size"] = np.where(columns["kind"] == _MESH, np.nan, columns["size"])
        return {name: column.compress(bodies, axis=0) for name, column in columns.items()}

    def names(self, ids: list[object], columns: Columns) -> list[object]:
        """An id stands alone in the namespace that first used it, and is ns/id in any other."""
        if len(self._first_namespace) > _REMEMBERED:
            self._first_namespace.clear()
        return [
            n if self._first_namespace.setdefault(n, ns) == ns else f"{text_of(ns)}/{n:.0f}"
            for ns, n in zip(columns["namespace"][:, 0].tolist(), ids, strict=True)
        ]
