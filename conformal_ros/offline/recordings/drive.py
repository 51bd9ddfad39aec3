"""Recordings that go through one pipeline, one after another."""

import contextlib
from collections.abc import Iterator, Sequence

from conformal_ros.config.settings import Settings
from conformal_ros.errors import InputError
from conformal_ros.offline.recordings.recording import Input, Recording, open_recording


class Drive:
    """The clips of one drive, by their start. Those that start together keep their order."""

    def __init__(self, clips: Sequence[Recording]) -> None:
        self.clips = sorted(clips, key=lambda clip: clip.start)
        # Those of a clip that has the plan topic, if any has.
        self.settings = max(clips, key=lambda clip: clip.settings.plan_topic).settings
        for clip in clips:
            require_same_topics(clip, clips[0].settings)
        self.name = "the drive from " * (len(clips) > 1) + str(self.clips[0].path)
        self.predictions = sum(clip.predictions for clip in clips)
        self.files = [file for clip in self.clips for file in clip.files]


@contextlib.contextmanager
def open_drive(sources: Sequence[Input], settings: Settings) -> Iterator[Drive]:
    with contextlib.ExitStack() as stack:
        yield Drive([stack.enter_context(open_recording(each, settings)) for each in sources])


def require_same_topics(recording: Recording, first: Settings) -> None:
    theirs, ours = (
        ", ".join(dict.fromkeys(each.prediction_topics + each.observation_topics))
        for each in (recording.settings, first)
    )
    if theirs != ours:
        raise InputError(
            f"{recording.path}: has the topics {theirs}, but the first recording {ours}; "
            "one calibration is for one predictor"
        )
