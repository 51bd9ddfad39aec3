import shutil
import sqlite3

import numpy as np
import pytest
import yaml
from mcap.writer import Writer
from rosbags.rosbag2 import Reader

from conformal_ros import Settings
from conformal_ros.offline.recordings.bag_file import zstd
from conformal_ros.offline.recordings.recording import Input
from conformal_ros.offline.runs.job import Replay
from conformal_ros.offline.runs.job import replay as replay_job
from support import needs, wire
from support.streams import GRID, crowd
from support.wire import CLOUD, OBJECTS, PATH, read_bag, write_bag

pytestmark = pytest.mark.usefixtures("no_pictures")


@pytest.fixture(scope="module")
def regions_of(tmp_path_factory):
    def run(path, **settings):
        bag = tmp_path_factory.mktemp("out") / "regions"
        replay_job(Replay(Input(path), Settings(**GRID | settings), bag=bag))
        return read_bag(bag)

    return run


@pytest.fixture(scope="module")
def expected(regions_of, messages, tmp_path_factory):
    tables = regions_of(write_bag(tmp_path_factory.mktemp("bags") / "whole", messages))
    assert len(tables) == len(messages)
    return tables


def storage_file(bag):
    return next(file for file in bag.iterdir() if file.suffix != ".yaml")


@pytest.mark.parametrize("storage", ["mcap", "sqlite3"])
def test_every_form_of_a_bag_gives_the_same_regions(
    storage, messages, expected, regions_of, tmp_path
):
    bag = write_bag(tmp_path / "bag", messages, storage)
    file, packed = storage_file(bag), tmp_path / f"packed{storage_file(bag).suffix}.zstd"
    packed.write_bytes(zstd.compress(file.read_bytes()))
    for path in (bag, bag / "metadata.yaml", file, packed):
        assert regions_of(path) == expected

    (bag / "metadata.yaml").write_text((bag / "metadata.yaml").read_text().replace("/msg/", "/"))
    assert regions_of(bag) == expected
    (bag / "metadata.yaml").unlink()
    assert regions_of(bag) == expected

    (tmp_path / "split").mkdir()
    for n in range(12):
        part = [(t, kind, zstd.compress(raw)) for t, kind, raw in messages[25 * n : 25 * n + 25]]
        storage_file(write_bag(tmp_path / f"part_{n}", part, storage, first=25 * n)).rename(
            tmp_path / f"split/s_{n}{file.suffix}"
        )
    assert regions_of(tmp_path / "split") == expected


@pytest.mark.parametrize("package", ["autoware_perception_msgs", "autoware_auto_perception_msgs"])
def test_a_humble_bag_without_definitions_replays(
    package, messages, expected, regions_of, tmp_path
):
    renamed = [(topic, f"{package}/msg/PredictedObjects", raw) for topic, _, raw in messages]
    bag = write_bag(tmp_path / "bag", renamed, "sqlite3")
    with sqlite3.connect(storage_file(bag)) as db:
        db.executescript("DROP TABLE message_definitions; UPDATE schema SET schema_version = 3")
    assert regions_of(bag) == expected


@pytest.mark.parametrize("form", ["mcap", "sqlite3", "zstd"])
def test_a_bag_cut_short_is_used_as_far_as_it_goes_and_says_so(
    form, messages, expected, replay, tmp_path
):
    bag = write_bag(tmp_path / "bag", messages, form.replace("zstd", "mcap"))
    file = storage_file(bag)
    if form == "zstd":
        file.write_bytes(zstd.compress(file.read_bytes()))
        file = file.rename(f"{file}.zstd")
    file.write_bytes(file.read_bytes()[: file.stat().st_size * 7 // 10])
    notes, tables = replay(bag)["blind_spots"]["notes"], read_bag(tmp_path / "out/regions")
    assert 100 < len(tables) < len(expected)
    assert tables == expected[: len(tables)]
    assert "lists 300 messages" in notes[0]
    assert "cut short" in notes[1]


def test_messages_lost_in_the_middle_of_a_file_are_counted(messages, replay, tmp_path):
    file = storage_file(write_bag(tmp_path / "bag", messages))
    content = bytearray(file.read_bytes())
    record = content.index(messages[100][2]) - 31  # the opcode, in front of a message's own fields
    content[record : record + 9] = b"\x80" + content[record + 1 : record + 9]
    file.write_bytes(content)
    (note,) = replay(file)["blind_spots"]["notes"]
    assert "is damaged; 1 messages could not be read" in note


def test_messages_still_in_the_write_ahead_log_are_read(messages, expected, regions_of, tmp_path):
    bag = write_bag(tmp_path / "bag", messages[:100], "sqlite3")
    recorder = sqlite3.connect(storage_file(bag))
    recorder.execute("PRAGMA journal_mode = WAL")
    rows = [(2 * 10**18 + n, raw) for n, (_, _, raw) in enumerate(messages[100:])]
    recorder.executemany("INSERT INTO messages (topic_id, timestamp, data) VALUES (1, ?, ?)", rows)
    recorder.commit()
    shutil.copytree(bag, tmp_path / "after_power_loss")
    recorder.close()
    assert regions_of(tmp_path / "after_power_loss") == expected


def test_a_bag_with_nothing_left_is_an_error(messages, refused, tmp_path):
    file = storage_file(write_bag(tmp_path / "bag", messages))
    file.write_bytes(file.read_bytes()[:3000])
    assert "cut short or damaged; 0 messages" in refused(file)


def test_the_predictions_are_chosen_from_among_distractions(
    messages, expected, regions_of, tmp_path
):
    scan = wire.cloud(1, dict.fromkeys(["x", "y", "z", "t", "id"], np.zeros(5, "f4")))
    others = [("/lidar", CLOUD, scan), ("/ego/path", PATH, wire.encode(crowd(1, 1), 0, PATH))]
    others += [
        ("/conformal/regions", CLOUD, expected[0]),
        ("/conformal/grown_objects", OBJECTS, messages[0][2]),
    ]
    others += [("/odd", "odd_msgs/msg/Odd", b"?"), ("/broken", CLOUD, b"?")]
    bag = write_bag(tmp_path / "bag", others + messages, definitions={"/odd": "not a [definition"})
    assert regions_of(bag) == expected


def test_a_prediction_table_is_chosen_too(regions_of, tmp_path):
    assert (
        len(regions_of(write_bag(tmp_path / "bag", wire.crowd_messages(crowd(1, 2), CLOUD)))) == 10
    )


def test_doubt_about_the_topic_lists_the_candidates(messages, refused, replay, tmp_path):
    two = write_bag(tmp_path / "two", messages + [("/b", kind, raw) for _, kind, raw in messages])
    assert "choose among /objects, /b" in refused(two)
    assert "no messages on /c; its topics: /objects" in refused(two, "-p", "prediction_topics:=c")
    assert "choose among /plan" in refused(
        write_bag(tmp_path / "ego", wire.crowd_messages(crowd(1, 1), PATH, "/plan"))
    )

    assert "/b, car, moving" in replay(two, "-p", "prediction_topics:=[objects, /b]")["by_group"]
    assert [
        len(read_bag(tmp_path / "out/regions", f"/conformal/regions/{n}")) for n in ("objects", "b")
    ] == [300] * 2


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("float32 confidence", "float32 weight"),
        ("float32 existence", "uint32 age\nfloat32 existence"),
        ("uint8 type", "["),
    ],
)
def test_another_layout_under_the_same_name_is_refused(old, new, messages, refused, tmp_path):
    definition = wire.STORE.generate_msgdef(OBJECTS, ros_version=2)[0].replace(old, new)
    text = refused(write_bag(tmp_path / "bag", messages, definitions={"/objects": definition}))
    assert "cannot be parsed" in text if new == "[" else new.split()[1] in text


def test_a_definition_in_idl_is_understood(refused, regions_of, tmp_path):
    def bag(name, fields):
        idl = "=" * 80 + '\nIDL: nav_msgs/msg/Path\n#include "std_msgs/msg/Header.idl"\n'
        idl += "module nav_msgs { module msg { struct Path { std_msgs::msg::Header header; "
        idl += fields + " }; }; };"
        return write_bag(
            tmp_path / name, wire.crowd_messages(crowd(1, 1), PATH), definitions={"/objects": idl}
        )

    same, other = "sequence<geometry_msgs::msg::PoseStamped, 100> poses;", "double cost;"
    assert len(regions_of(bag("same", same), prediction_topics=["objects"])) == 10
    assert "it has header, cost" in refused(bag("other", other), "-p", "prediction_topics:=objects")


@pytest.mark.parametrize(
    ("stamp", "frame_id", "cause"),
    [(0, "map", "must set header.stamp"), (None, "base_link", "'base_link'")],
)
def test_a_bag_that_teaches_nothing_is_an_error(stamp, frame_id, cause, refused, tmp_path):
    raws = [
        wire.objects(n if stamp is None else stamp, [wire.agent("a", 0, [])], frame_id)
        for n in range(5)
    ]
    assert cause in refused(write_bag(tmp_path / "bag", [("/o", OBJECTS, raw) for raw in raws]))


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (lambda n, agents: wire.objects(n, agents, "base_link"), "'base_link'"),
        (lambda n, agents: wire.objects(n, agents)[:99], "refused"),
        (lambda n, agents: wire.objects(0, agents), "stamp"),
        (lambda n, _: wire.objects(n, [wire.agent("a", complex("nan"), [])]), "position"),
    ],
)
def test_empty_messages_do_not_hide_that_no_agent_could_be_used(fault, cause, refused, tmp_path):
    raws = [
        fault(n, [wire.agent("a", n, [])]) if n % 3 == 0 else wire.objects(n, [])
        for n in range(1, 12)
    ]
    text = refused(write_bag(tmp_path / "bag", [("/o", OBJECTS, raw) for raw in raws]))
    assert "nothing could be used" in text
    assert cause in text


@pytest.mark.parametrize(
    ("profile", "encoding", "words"),
    [
        ("ros1", "ros1", "a ROS 1 recording; convert it, as a .bag, with 'rosbags-convert"),
        ("ros2", "ros1", "a ROS 1 recording"),
        ("", "protobuf", "messages are in protobuf"),
    ],
)
def test_an_mcap_file_that_is_not_of_ros_2_says_what_it_is(
    profile, encoding, words, refused, tmp_path
):
    with (tmp_path / "a.mcap").open("wb") as file:
        writer = Writer(file)
        writer.start(profile)
        schema = writer.register_schema("nav_msgs/Path", "ros1msg", b"Header header")
        writer.add_message(writer.register_channel("/plan", encoding, schema), 1, bytes(20), 1)
        writer.finish()
    assert words in refused(tmp_path / "a.mcap")


def test_a_bag_file_is_of_ros_1_but_a_folder_of_that_name_is_not(
    messages, regions_of, refused, tmp_path
):
    (tmp_path / "old.bag").write_bytes(b"#ROSBAG V2.0\n")
    assert "a ROS 1 recording" in refused(tmp_path / "old.bag")
    assert len(regions_of(write_bag(tmp_path / "new.bag", messages[:5]))) == 5


def test_a_bad_message_is_counted_and_costs_only_itself(messages, expected, replay, tmp_path):
    bag = write_bag(
        tmp_path / "bag", [*messages[:9], ("/objects", OBJECTS, messages[9][2][:99]), *messages[9:]]
    )
    assert replay(bag)["blind_spots"]["input_problems"]["malformed"]["count"] == 1
    assert read_bag(tmp_path / "out/regions") == expected


def test_early_regions_do_not_depend_on_later_messages(messages, expected, regions_of, tmp_path):
    assert regions_of(write_bag(tmp_path / "start", messages[:120])) == expected[:120]


RECORDED = [
    *(
        f"{s}_{n}"
        for s in ("mcap", "sqlite3")
        for n in ("cdr_test", "service_events", "split", "talker")
    ),
    *("mcap_split_no_metadata", "sqlite3_dashing_v1", "sqlite3_empty", "sqlite3_foxy_v4"),
    *("sqlite3_zstd_file", "sqlite3_zstd_message"),
]


@pytest.mark.parametrize("name", RECORDED)
def test_a_bag_from_the_real_recorder_lists_its_topics_and_holds_no_predictions(name, refused):
    bag = needs.data(f"data/bags/{name}")
    text = refused(bag)
    assert "holds no predictions" in text
    assert "damaged" not in text
    counts = [int(part.rpartition(" ")[2]) for part in text.split(" messages)")[:-1]]
    if name == "mcap_split_no_metadata":
        readers = [Reader(file) for file in bag.iterdir()]
        assert sum(counts) == sum(reader.__enter__().message_count for reader in readers)
    else:
        promised = yaml.safe_load((bag / "metadata.yaml").read_text())[
            "rosbag2_bagfile_information"
        ]
        known = {"mcap_talker": 20, "sqlite3_talker": 20, "sqlite3_dashing_v1": 7}
        assert sum(counts) == known.get(name, promised["message_count"])
