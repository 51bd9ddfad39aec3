"""One .mcap or .db3 file. If rosbags cannot open it, what precedes the damage is salvaged."""

import contextlib
import shutil
import sqlite3
import sys
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

from mcap.reader import NonSeekingReader
from rosbags.interfaces import Connection
from rosbags.rosbag2 import Reader

from conformal_ros.errors import InputError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

ROS1 = (
    "this is a ROS 1 recording; convert it, as a .bag, with "
    "'rosbags-convert --src FILE.bag --dst FOLDER'"
)
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"


class Topic(NamedTuple):
    name: str
    type: str
    definition: str  # empty in Humble's sqlite3 bags
    encoding: str = "cdr"


Stored = tuple[Topic, int, bytes]  # with the time at which it was received


class BagFile:
    """The messages in one file.

    Attributes:
        counts: How many messages each topic has.
        start: When its first message was received.
        loss: What is known to be missing, if anything.
    """

    def __init__(self, path: Path, scratch: Path) -> None:
        self.loss, self.start, self._scanned = "", 0, False
        self._name, self._path = path.name, path
        if path.suffix == ".zstd":
            self._path = self._unpack(path, scratch / path.stem)
        elif (journal := Path(f"{path}-wal")).exists() and journal.stat().st_size:
            self._path = self._replay_journal(path, journal, scratch)
        self.counts: Counter[Topic] = Counter()
        try:
            with Reader(self._path) as reader:
                for c in reader.connections:
                    self.counts[_topic(c)] += c.msgcount
                self.start = reader.start_time
            self._whole = True
        except PermissionError:
            raise
        except Exception:  # damage surfaces as whatever the parser trips over
            self._whole = False
            self.counts = Counter(topic for topic, _, _ in self._salvage())
            self.start = next((time for _, time, _ in self._salvage()), 0)
            if not self._scanned:  # rosbags also rejects a whole file for one foreign schema
                found = self.counts.total()
                self.loss = f"{self._name} is cut short or damaged; {found} messages could be read"
        encodings = sorted({topic.encoding for topic in self.counts})
        if encodings and "cdr" not in encodings:
            foreign = f"its messages are in {encodings[0]}, but only ROS 2's cdr can be read"
            raise InputError(f"{path}: {ROS1 if 'ros1' in encodings else foreign}")

    def messages(self, names: Collection[str]) -> Iterator[tuple[str, int, bytes]]:
        """In the order in which they were received."""
        unread = sum(count for topic, count in self.counts.items() if topic.name in names)
        with contextlib.suppress(Exception):
            for topic, time, raw in self._read(names) if self._whole else self._salvage():
                if topic.name in names:
                    with contextlib.suppress(zstd.ZstdError):
                        plain = zstd.decompress(raw) if raw[:4] == _ZSTD_MAGIC else raw
                        unread -= 1
                        yield topic.name, time, plain
        if unread > 0:
            self.loss = f"{self._name} is damaged; {unread} messages could not be read"

    def _read(self, names: Collection[str]) -> Iterator[Stored]:
        with Reader(self._path) as reader:
            wanted = [c for c in reader.connections if c.topic in names]
            topics = {c.id: _topic(c) for c in wanted}
            for c, time, raw in reader.messages(wanted) if wanted else ():
                yield topics[c.id], time, raw

    def _salvage(self) -> Iterator[Stored]:
        with contextlib.suppress(Exception):
            yield from (_scan_mcap if self._path.suffix == ".mcap" else _scan_sqlite)(self._path)
            self._scanned = self._path.suffix == ".mcap"  # to its footer, with every checksum right

    def _unpack(self, path: Path, target: Path) -> Path:
        if target.suffix not in (".mcap", ".db3"):
            raise InputError(f"{path}: a compressed bag must end in .mcap.zstd or .db3.zstd")
        with zstd.open(path, "rb") as packed, target.open("wb") as unpacked:
            try:
                while block := packed.read1():
                    unpacked.write(block)
            except (EOFError, zstd.ZstdError):
                self.loss = f"{self._name} is cut short or damaged"
        return target

    @staticmethod
    def _replay_journal(path: Path, journal: Path, scratch: Path) -> Path:
        """A recorder that lost power leaves its last messages in the write-ahead log."""
        copy = Path(shutil.copyfile(path, scratch / path.name))
        shutil.copyfile(journal, scratch / journal.name)
        with contextlib.suppress(sqlite3.Error), contextlib.closing(sqlite3.connect(copy)) as db:
            db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        return copy


def _topic(c: Connection) -> Topic:
    return Topic(c.topic, c.msgtype, c.msgdef.data, getattr(c.ext, "serialization_format", "cdr"))


def _scan_mcap(path: Path) -> Iterator[Stored]:
    with path.open("rb") as file:
        reader = NonSeekingReader(file, validate_crcs=True)
        for schema, channel, message in reader.iter_messages(log_time_order=False):
            kind = (schema.name, schema.data.decode(errors="replace")) if schema else ("", "")
            topic = Topic(channel.topic, *kind, channel.message_encoding)
            yield topic, message.log_time, message.data


def _scan_sqlite(path: Path) -> Iterator[Stored]:
    uri = f"{path.resolve().as_uri()}?immutable=1"
    with contextlib.closing(sqlite3.connect(uri, uri=True)) as db:
        db.execute("PRAGMA writable_schema = ON")  # tolerates a file shorter than its header says
        definitions = {}
        if db.execute("PRAGMA table_info(message_definitions)").fetchall():
            query = "SELECT topic_type, encoded_message_definition FROM message_definitions"
            definitions = dict(db.execute(query))
        topics = {
            key: Topic(name, kind, definitions.get(kind, ""))
            for key, name, kind in db.execute("SELECT id, name, type FROM topics")
        }
        for key, time, raw in db.execute("SELECT topic_id, timestamp, data FROM messages"):
            yield topics[key], time, raw
