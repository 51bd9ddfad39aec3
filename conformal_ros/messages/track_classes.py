"""From a tracker's names and numbers for classes to ours."""

import functools
from collections.abc import Callable

from conformal_ros.config.settings import CLASSES, Settings
from conformal_ros.core.data.arrays import LABEL_OF
from conformal_ros.messages.decoder import text_of
from conformal_ros.messages.track_formats import TrackFormat


def class_reader(layout: TrackFormat, settings: Settings) -> Callable[..., int]:
    """Gives the class of the first of an agent's labels that is known.

    Numbers mean a class only where the format or the user says so.
    """
    words = {name: label for name, label in LABEL_OF.items() if name[:1].isalpha()}
    numbers = {str(n): CLASSES.index(name) for n, name in enumerate(layout.class_numbers)}
    known = {"body": LABEL_OF["pedestrian"]} | words | numbers | settings.labels_by_name

    @functools.lru_cache(1024)
    def class_of(*labels: bytes | float) -> int:
        for label in labels:
            name = (text_of(label) if isinstance(label, bytes) else f"{label:g}").strip().lower()
            for word in (
                name,
                name.rstrip("0123456789_- "),
            ):  # some trackers append the id: Body_12
                if word in known:
                    return known[word]
        return LABEL_OF[layout.default_class]

    return class_of
