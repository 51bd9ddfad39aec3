"""A rosbag2 bag as a recording: which files it has, and which topic holds the predictions."""

import contextlib
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path, PurePath

import yaml

from conformal_ros.config.settings import Settings
from conformal_ros.errors import InputError
from conformal_ros.messages.cloud import CLOUD, TableReader
from conformal_ros.messages.definition import Definitions
from conformal_ros.messages.readers import NAV_PATH, PREDICTED_OBJECTS, likeliest_topics
from conformal_ros.messages.tf import TF_MESSAGE
from conformal_ros.offline.recordings.bag_file import BagFile, Topic
from conformal_ros.offline.recordings.definitions import definitions_in

SUFFIXES = (".mcap", ".db3", ".zstd")


class Bag:
    """Reads the .mcap or .db3 files directly. metadata.yaml only lists what should be there."""

    def __init__(self, path: Path, scratch: Path) -> None:
        self._path = path.parent if path.name == "metadata.yaml" else path
        self._losses: list[str] = []
        listed, promised = self._metadata()
        present = self._files() if self._path.is_dir() else [path]
        if files := [file for file in listed if file in present]:
            self._losses += [f"{file.name} is missing" for file in listed if file not in present]
        self.files = files or present
        self._bag_files = [BagFile(file, scratch) for file in self.files]
        if not files:  # there is no metadata, or the files were renamed or unpacked
            self._bag_files.sort(key=lambda bag_file: bag_file.start)
        self.start = self._bag_files[0].start
        self._topics: Counter[Topic] = Counter()
        for bag_file in self._bag_files:
            self._topics.update(bag_file.counts)
        if (found := self._topics.total()) < promised:
            self._losses.append(f"metadata.yaml lists {promised} messages, but {found} are there")
        self.types = {topic.name: topic.type for topic in self._topics}

    @property
    def notes(self) -> list[str]:
        return self._losses + [bag_file.loss for bag_file in self._bag_files if bag_file.loss]

    def count(self, names: Collection[str]) -> int:
        return sum(count for topic, count in self._topics.items() if topic.name in names)

    def messages(self, names: Collection[str]) -> Iterator[tuple[str, int, bytes]]:
        for bag_file in self._bag_files:
            yield from bag_file.messages(names)

    def definitions(self, name: str) -> Definitions:
        """Of a topic's type. A topic that is absent, or that would be misread, is refused."""
        if not self.count([name]):
            raise self._error(f"has no messages on {name}")
        topics = [topic for topic in self._topics if topic.name == name]
        if len({topic.type for topic in topics}) > 1:
            raise self._error(f"has more than one type on {name}")
        return [definitions_in(name, topic.type, topic.definition) for topic in topics][-1]

    def tf_topics(self, beside: str) -> list[str]:
        """The tf and tf_static in the nearest namespace around a topic; or else the only ones."""
        chosen = []
        for leaf in ("tf", "tf_static"):
            names = [n for n, kind in self.types.items() if kind == TF_MESSAGE and self.count([n])]
            names = [name for name in names if name.endswith(f"/{leaf}")]
            around = [name for name in names if beside.startswith(name.removesuffix(leaf))]
            if around or len(names) == 1:
                chosen.append(max(around or names, key=len))
            elif names:
                self._losses.append(
                    f"{beside} could go with any of {', '.join(names)}; none is read"
                )
        return chosen

    def prediction_topic(self, settings: Settings) -> str:
        """The only topic that holds other agents. Predictions come before tracks."""
        types = {name: kind for name, kind in self.types.items() if self.count([name])}
        found, sure = likeliest_topics(types, settings)
        tables = [
            name for name, kind in types.items() if kind == CLOUD and self._is_table(name, settings)
        ]
        if tables:
            found, sure = tables + [n for n in found if types[n] in PREDICTED_OBJECTS], True
        if len(found) == 1 and (sure or types[found[0]] != NAV_PATH):  # a Path is usually the ego's
            return found[0]
        if found:
            raise self._error(
                f"choose among {', '.join(found)} with -p prediction_topics:={found[0]}"
            )
        raise self._error("holds no predictions or tracks of a known type; see 'track_fields.type'")

    def _is_table(self, name: str, settings: Settings) -> bool:
        with contextlib.suppress(InputError):  # an unrelated topic may be anything
            reader = TableReader(self.definitions(name), CLOUD, name, settings)
            for _, _, raw in self.messages([name]):
                if (cloud := reader.cloud(raw)[1]).fields:
                    return cloud.is_prediction_table
        return False

    def _error(self, message: str) -> InputError:
        listing = [
            f"{name} ({kind}, {self.count([name])} messages)" for name, kind in self.types.items()
        ]
        topics = f"its topics: {', '.join(listing)}" if listing else "no topic could be read"
        return InputError("; ".join([f"{self._path}: {message}", topics, *self.notes]))

    def _files(self) -> list[Path]:
        files = sorted(file for file in self._path.iterdir() if file.suffix in SUFFIXES)
        if not files:
            raise InputError(f"{self._path}: is not a bag: it has no .mcap, .db3 or .zstd file")
        return [file for file in files if file.with_suffix("") not in files]  # half compressed

    def _metadata(self) -> tuple[list[Path], int]:
        """The files in order, and the number of messages, as metadata.yaml promises them."""
        try:
            metadata = yaml.safe_load((self._path / "metadata.yaml").read_bytes())
            about = metadata["rosbag2_bagfile_information"]
            listed = [self._path / PurePath(name).name for name in about["relative_file_paths"]]
            return listed, int(about["message_count"])
        except (OSError, yaml.YAMLError, KeyError, TypeError, ValueError):
            return [], 0
