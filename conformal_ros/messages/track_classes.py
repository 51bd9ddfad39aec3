"""From a tracker's names and numbers for classes to ours."""

import functools
from collections.abc import Mapping

import numpy as np

from conformal_ros.config.settings import CLASSES, Settings
from conformal_ros.core.data.arrays import LABEL_OF
from conformal_ros.jit import Array, kernel
from conformal_ros.messages.decoder import spans, text_of
from conformal_ros.messages.track_formats import TrackFormat


class Classes:
    """Numbers mean a class only where the format or the user says so."""

    def __init__(
        self, layout: TrackFormat, settings: Settings, codes: Mapping[str, str | None]
    ) -> None:
        words = {name: label for name, label in LABEL_OF.items() if name[:1].isalpha()}
        numbers = {str(n): CLASSES.index(name) for n, name in enumerate(layout.class_numbers)}
        self._labels = {"body": LABEL_OF["pedestrian"]} | words | numbers | settings.labels_by_name
        self._default = LABEL_OF[layout.default_class]
        self._is_text = {n: code == "text" for n, code in codes.items() if n.rstrip("+") == "label"}
        self._label_of = functools.lru_cache(1024)(self._look_up)

    def of(self, raw: bytes, columns: dict[str, Array], count: int) -> Array | int:
        """Of several fields, the first that names a known class counts."""
        if not self._is_text:
            return self._default
        fields = [
            spans(raw, columns[n]) if text else columns[n].tolist()
            for n, text in self._is_text.items()
        ]
        labels = np.array([*map(self._label_of, *fields), self._default])
        if "label#" not in columns:
            return labels[:count]
        return labels[best_entries(columns["label#"], columns.get("label_score"))]

    def _look_up(self, given: bytes | float, *others: bytes | float) -> int:
        name = text_of(given) if isinstance(given, bytes) else f"{given:g}"
        name = name.strip().lower()
        word = name.rstrip("0123456789_- ")  # some trackers append the id: Body_12
        otherwise = self._look_up(*others) if others else self._default
        return self._labels.get(name, self._labels.get(word, otherwise))


def best_entries(lengths: Array, scores: Array | None) -> Array:
    """With no scores, the first of each list."""
    best = np.empty(len(lengths), np.int64)
    best_of_lists(lengths, np.zeros(0) if scores is None else scores, best)
    return best


@kernel
def best_of_lists(lengths: Array, scores: Array, best: Array) -> None:
    """The index of the highest score in each list, or -1 for an empty one."""
    first = 0
    for i in range(len(best)):
        best[i] = first if lengths[i] else -1
        for j in range(first, min(first + int(lengths[i]), len(scores))):
            best[i] = j if scores[j] > scores[best[i]] else best[i]
        first += int(lengths[i])
