"""Joins the messages of a tracker that sends each agent on its own, as TF's broadcasters do."""

import dataclasses

import numpy as np

from conformal_ros.core.data.frame import Frame
from conformal_ros.core.data.method import SECOND
from conformal_ros.messages.geometry import Locate
from conformal_ros.messages.tracks import TrackReader


class RoundReader:
    """A round ends when all the agents of the last one have come, or when one comes again."""

    def __init__(self, reader: TrackReader) -> None:
        self._reader, self._ended = reader, 0  # the stamp of the last round
        self._expected: set[bytes] = set()
        self._round: dict[bytes, tuple[Frame, int]] = {}  # by id: a message, and a row of it

    def __call__(self, raw: bytes, locate: Locate) -> Frame | None:
        frame = self._reader(raw, locate)
        if not (frame and len(frame.agents)):
            return None
        news = {key.tobytes(): (frame, row) for row, key in enumerate(frame.agents["id"])}
        if 0 <= self._ended - frame.stamp < SECOND:  # too late; further back, a bag has looped
            self._expected |= news.keys()
            return None
        again = any(self._round[k][0].stamp != frame.stamp for k in self._round.keys() & news)
        ended = self._end() if again else None
        self._round |= news
        return ended or (self._end() if self._expected <= self._round.keys() else None)

    def _end(self) -> Frame:
        parts, self._expected, self._round = self._round.values(), set(self._round), {}
        newest = max((frame for frame, _ in parts), key=lambda frame: frame.stamp)
        self._ended = newest.stamp
        agents = np.concatenate([frame.agents[row : row + 1] for frame, row in parts])
        sent = [frame.sent[row] for frame, row in parts if frame.sent is not None]
        return dataclasses.replace(
            newest, agents=agents, sent=np.array(sent) if len(sent) == len(agents) else None
        )
