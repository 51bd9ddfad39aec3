"""A tracks table as a recording, with or without predictions."""

import dataclasses
from collections.abc import Collection, Iterator
from pathlib import Path

import numpy as np

from conformal_ros.config.settings import Settings
from conformal_ros.core.data.arrays import frame_from_columns
from conformal_ros.core.data.frame import Frame
from conformal_ros.core.data.history import MAX_GAP
from conformal_ros.core.data.method import SECOND
from conformal_ros.errors import InputError
from conformal_ros.messages.cloud import CLOUD
from conformal_ros.messages.definition import Definitions
from conformal_ros.offline.recordings.definitions import known_definitions
from conformal_ros.offline.recordings.table_clock import on_one_clock
from conformal_ros.offline.recordings.table_meaning import doubts_about, settle_yaws
from conformal_ros.offline.recordings.tracks_table import WITNESSES, read_tracks

TOPIC, UNPREDICTED = "/tracks", "/tracks/between_predictions"


class TableRecording:
    """A stamp at which nothing is predicted only observes, on a topic of its own."""

    def __init__(
        self, path: Path, settings: Settings, frame_rate: float | None, option: str = ""
    ) -> None:
        tracks = read_tracks(path, frame_rate, option, settings.labels_by_name)
        settle_yaws(tracks)
        self.notes, self.doubts = tracks.notes, doubts_about(path, tracks, settings)
        rows, self._ids = on_one_clock(tracks.rows, self.notes), tracks.ids
        columns = {name: rows.pop(name).to_numpy() for name in [*rows] if name not in WITNESSES}
        if "body_length" in columns:  # a body with no yaw may face any way
            length, width = columns["body_length"], columns.get("body_width", np.nan)
            square = (length > 0) & ~np.isfinite(columns.get("yaw", np.nan))
            for name, given in ("body_length", length), ("body_width", width):
                columns[name] = np.where(square, np.fmax(length, width), given)
        self.observers = [TOPIC, UNPREDICTED] if "lead" in columns else []
        self.types = dict.fromkeys([TOPIC, *self.observers], CLOUD)
        self._frame_id = settings.target_frame or settings.fixed_frames[0]
        if "lead" in columns:
            columns["t"] = np.nan_to_num(columns.pop("lead"))
            columns["mode"] = np.nan_to_num(columns.get("mode", 0 * columns["t"]))
        else:
            columns["t"] = np.zeros(len(columns["stamp"]))
        columns["stamp"] = columns["stamp"] - round(settings.stamp_delay * SECOND)
        rank = np.lexsort(self._ids.view("<u8").T).argsort()
        order = np.lexsort((rank[columns["agent"]], columns["stamp"]))
        self._agents = columns.pop("agent")[order]
        # One at a time, so that the table is never in memory twice.
        self._columns = {name: columns.pop(name)[order] for name in list(columns)}
        self._stamps, starts = np.unique(self._columns.pop("stamp"), return_index=True)
        self.start, self.files = int(self._stamps[0]), [path]
        self._bounds = np.append(starts, len(order))
        ahead = np.logical_or.reduceat(self._columns["t"] > 0, starts)
        self._predicts = ahead | (not self.observers)
        if len(starts) > 1 and np.diff(self._stamps).min() > MAX_GAP:
            raise InputError(
                f"{path}: its times are all over 1 s apart, so no agent can be followed; "
                "if they are not seconds, name the unit, as in --columns t_ms=NAME or frame=NAME"
            )

    def definitions(self, name: str) -> Definitions:
        return known_definitions

    def tf_topics(self, beside: str) -> list[str]:
        return []

    def count(self, names: Collection[str]) -> int:
        return int(self._predicts.sum())

    def messages(self, names: Collection[str]) -> Iterator[tuple[str, int, Frame | InputError]]:
        for n, stamp in enumerate(self._stamps.tolist()):
            topic = TOPIC if self._predicts[n] else UNPREDICTED
            rows = slice(self._bounds[n], self._bounds[n + 1])
            columns = {name: column[rows] for name, column in self._columns.items()}
            columns["id"] = self._ids[self._agents[rows]]
            try:
                frame = frame_from_columns(stamp, self._frame_id, columns)
                yield topic, stamp, dataclasses.replace(frame, tracks_only=not self.observers)
            except InputError as error:
                yield topic, stamp, error
