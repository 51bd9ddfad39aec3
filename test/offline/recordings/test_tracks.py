import numpy as np
import pytest

from conformal_ros import InputError, Settings
from conformal_ros.offline.recordings.recording import Input, open_recording
from conformal_ros.offline.recordings.tracks_table import read_tracks
from conformal_ros.pipeline import Pipeline
from support import needs
from support.streams import GRID

pytestmark = pytest.mark.usefixtures("no_pictures")
ROWS = [
    (n / 4, name, n * speed, 2.5, kind)
    for n in range(8)
    for name, speed, kind in [(7, 0.5, "car"), (12, 0.25, "pedestrian")]
]


def text(header="t,id,x,y,class", separator=",", rows=ROWS):
    return (
        "\n".join(
            [header.replace(",", separator), *(separator.join(map(str, row)) for row in rows)]
        )
        + "\n"
    )


@pytest.fixture
def file(tmp_path):
    def write(content):
        (tmp_path / "t.csv").write_bytes(
            content if isinstance(content, bytes) else content.encode()
        )
        return tmp_path / "t.csv"

    return write


def tables(path, frame_rate=None, columns="", **settings):
    with open_recording(Input(path, frame_rate, columns), Settings(**GRID | settings)) as recording:
        pipeline = Pipeline(recording.settings)
        return [answer.regions for _, answer in recording.play(pipeline) if answer.regions]


def content(regions):
    return [(table.stamp, table.rows.tobytes()) for table in regions]


@pytest.mark.parametrize(
    "variant",
    [
        *(text(separator=separator) for separator in (";", "\t", " ", ", ", "|")),
        "\ufeff" + text().replace("\n", "\r\n"),
        text("T,ID,X,Y,Class").replace("car", "CAR"),
        text("Time (s),Track ID,x [m],y [m],type"),
        text().replace("\n", "\n\n") + ",,,,\n",
        "\n" + text(),
        "# " + text(separator=" "),
        text("Time (sec),trackId,xCenter,pos_y [m],class"),
        "# " + text(separator="\t").replace("\t", " ", 4),
        text(separator=" ,"),
        text().replace("2.5", "\uff12.\uff15"),
        "sep=;\r\n" + text(separator=";"),
        text().replace("\n", ",\n"),
        text(rows=sorted(ROWS, key=lambda row: -row[1])),
        text(rows=[[f'"{cell}"' for cell in row] for row in ROWS]),
        text(
            "frame_id,timestamp_ms,track_id,x,y,agent_type,note",
            rows=[(9, r[0] * 1000, *r[1:], "a b") for r in ROWS],
        ),
        text().replace("car", "\uff43\uff41\uff52"),  # full-width letters
        text().replace("pedestrian", "person").replace(",7,", ",7.0,"),
    ],
)
def test_a_table_as_people_save_it_gives_the_clean_result(file, variant):
    assert content(tables(file(variant))) == content(tables(file(text())))


def test_frames_without_a_header_need_a_rate(file, refused):
    bare = text("", "\t", [(t * 20, float(name), x, y) for t, name, x, y, _ in ROWS]).lstrip()
    assert "--frame-rate" in refused(file(bare))
    assert "--columns frame=t" in refused(file(text()), "--frame-rate", 10)
    assert content(tables(file(bare), 20)) == content(tables(file(text("t,id,x,y,other"))))


def test_the_built_in_predictor_keeps_a_running_mean_of_the_velocity(file):
    rows = [(n / 4, "a", (n / 4) ** 2, 0) for n in range(9)] + [(9, "a", 0, 0)]
    regions = tables(file(text("t,id,x,y", rows=rows)), scale="lead")
    velocity = 0
    for n in range(1, 9):
        velocity += max(1 - np.exp(-0.25 / 0.3), 1 / n) * ((2 * n - 1) / 4 - velocity)
    assert regions[8].rows["x"] == pytest.approx(4 + velocity * regions[8].rows["t"])
    assert [table.rows["flags"][0] for table in regions] == [1] + [0] * 8 + [1]


def test_a_table_can_carry_a_predictors_output(file):
    rows = [(0, "a", "", "", "", 1, 1), (0, "a", 3, 0, 0.2, 7, 1), (0, "a", 3, 1, 0.8, 1, -2)]
    (regions,) = tables(file(text("t,id,lead,mode,probability,x,y", rows=rows)), scale="learned")
    assert regions.tubes[["x", "y"]][:, 1].tolist() == [(1, 0.5), (2, 1)]
    assert regions.tubes["probability"][:, 0] == pytest.approx([0.8, 0.2])


def test_a_modes_probability_may_stand_in_any_of_its_rows(file):
    rows = [(0, "a", 0, 0, 1, 0, 0), (0, "a", 1, 0, 0.2, 1, 0), (0, "a", 3, 0, "", 3, 0)]
    rows += [(0, "a", 1, 1, 0.8, 0, 1), (0, "a", 3, 1, "", 0, 3)]
    (regions,) = tables(file(text("t,id,Lead time (s),mode,probability,x,y", rows=rows)))
    assert regions.tubes["probability"][:, 0] == pytest.approx([0.8, 0.2])


@pytest.mark.parametrize("delay", [0, 0.02])
def test_stamps_between_predictions_only_observe(file, replay, delay):
    rows = [(n / 10, "a", 0, n / 10, 0) for n in range(200)]
    rows += [(n / 2 + delay, "a", 3, n / 2 + delay + 3, 0) for n in range(30)]
    figures = replay(file(text("t,id,lead,x,y", rows=rows)))["overall"]
    assert (figures["predictions"], figures["complete_futures"]) == (30, 30)
    assert figures["ade"] == pytest.approx(0, abs=1e-5)


def test_a_column_that_is_passed_over_is_named(file, replay):
    rows = [(n, *row) for n, row in enumerate(ROWS)]
    (note,) = replay(file(text("label,t,id,x,y,class", rows=rows)))["blind_spots"]["notes"]
    assert note.endswith("only the first is used; choose with --columns class=label")


@pytest.mark.parametrize(
    ("variant", "message"),
    [
        (text(separator=";").replace(".", ","), "t.csv:2: '0,0' in column 't' is not a number"),
        (text().replace("1.5,7,3.0", "1.5,7,three"), "t.csv:14: 'three' in column 'x'"),
        (text().replace("1.5,7,", "1.5,,"), "t.csv:14: the id is missing"),
        (text("t,id,east,y,class"), "--columns x=east"),
        (text("t,id,x,y,X"), "more than one column 'x'"),
        (text(rows=[(t * 1000, *rest) for t, *rest in ROWS]), "name the unit"),
        (text(rows=[(t + 1.7e12, *rest) for t, *rest in ROWS]), "name the unit"),
        (text() + "1,2,3,4,5,6,7\n", "line 18"),
        (text().replace(".", ","), "more cells than the header"),
        ("t,id,x,y\n0,a,1,True\n", "'True' in column 'y'"),
        (text(rows=[]), "no rows"),
        (text().encode("utf-16"), "UTF-8"),
        ("", "t.csv: is empty"),
        ("t,id,lead,x,y\n0,a,0,0,0\n0,a,500,1,1\n", "must be seconds ahead"),
        (text(rows=ROWS * 2), "t.csv:18: this row repeats an earlier time and id"),
        (text().replace(",2.5,", ",,"), "no row has both x and y"),
        ("t,id,lead,x,y\n0,7,0,0,0\n0,p7,1,1,1\n", "no id has both predictions"),
        ("t,id,lead,x,y,probability\n0,a,0,0,0,\n0,a,1,1,1,-0.3\n", "not their logs"),
    ],
)
def test_a_doubtful_table_is_refused_in_one_line(file, refused, variant, message):
    assert message in refused(file(variant))


def test_a_missing_position_and_a_strange_class_are_reported(file, replay):
    blind = replay(file(text().replace("1.5,7,3.0", "1.5,7,").replace("car", "tram")))[
        "blind_spots"
    ]
    assert blind["input_problems"]["position"]["count"] == 1
    assert "'tram'" in blind["notes"][0]


def test_the_hotel_scene_replays_as_the_field_exchanges_it(replay):
    hotel = needs.data("data/tracks/hotel.txt")
    summary = replay(hotel, "--frame-rate", 25, "-p", "step:=0.4", "-p", "horizon:=4.8")
    assert summary["blind_spots"]["predictions"] == len(np.loadtxt(hotel))
    assert summary["overall"]["coverage"] > 0.885


def test_a_tracker_that_hangs_is_named(tmp_path, replay):
    rows = [
        f"{n / 10},{car},{min(n, 100) + 0.01 * np.sin(min(n, 100) + car)},{10 * car}"
        for n in range(130)
        for car in range(30)
    ]
    (path := tmp_path / "hung.csv").write_text("\n".join(["t,id,x,y", *rows]))
    assert "hung" in str(replay(path)["blind_spots"])


@pytest.mark.parametrize(
    ("variant", "message"),
    [
        (text().replace("1.5,7,3.0", "1.5,7,three"), "t.csv:15: 'three' in column 'x'"),
        (text().replace("1.5,7,", "1.5,,"), "t.csv:15: the id is missing"),
        (text() + "1,2,3,4,5,6,7\n", "line 19"),
        (text(rows=ROWS * 2), "t.csv:19: this row repeats"),
        ("0,1,0,0,\n" * 9 + "0,1,0,0,5\n", "without a header"),
    ],
)
def test_a_fault_is_found_at_its_line_below_a_comment(file, refused, variant, message):
    assert message in refused(file("# a comment\n" + variant))


def read(path, option=""):
    return read_tracks(path, None, option, {}).rows.sort_index(axis=1).to_dict("list")


BARE = text("").lstrip()
TWO_TIMES = text(
    "time,timestamp_ms,id,x,y,class", rows=[("noon", r[0] * 1e3, *r[1:]) for r in ROWS]
)


@pytest.mark.parametrize(
    ("variant", "option", "shown"),
    [
        (text("time,Person ID,x,y,class"), "id=Person ID", "--columns id=person_id"),
        (BARE, "t=1,id=2,x=3,y=4,class=5", "--columns t=1,id=2,x=3,y=4"),
        (BARE, "t,id,x,y,class", "--columns"),
        (TWO_TIMES, "t=timestamp_ms", "--columns t="),
        (TWO_TIMES.replace("timestamp_ms", "tick"), "t_ms=2", "--columns t="),
        ("# " + text("t,id,east,north,class", " "), "x=east,y=north", "--columns"),
        (text("t,id,x,x,class"), "x=3,y=4", "--columns x="),
    ],
)
def test_an_option_says_which_column_is_which_and_the_refusal_shows_it(
    file, variant, option, shown
):
    with pytest.raises(InputError, match=shown):
        read(file(variant))
    assert read(file(variant), option) == read(file(text()))


def test_the_option_overrides_the_header(file):
    rows = read(file(text()), "x=y,y=x,class=")
    assert (rows["x"], "label" in rows) == ([2.5] * len(ROWS), False)


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ("who=id", "'who' is not one of t, frame, id"),
        ("id=who", "one column 'who'; it has t, id, x, y, class"),
        ("id=6", "one column '6'"),
        ("x=3,y=3", "two meanings"),
    ],
)
def test_a_mistake_in_the_option_is_named(file, option, cause):
    with pytest.raises(InputError, match=cause):
        read(file(text()), option)


@pytest.mark.parametrize("command", ["replay", "compare", "calibrate", "tune"])
def test_every_command_passes_the_option_to_the_reader(file, cli, tmp_path, command):
    jobs = [] if command == "calibrate" else ["--jobs", 1]
    code, said = cli(command, file(text()), "--columns", "id=who", "--out", tmp_path / "o", *jobs)
    assert code == 2
    assert "--columns needs exactly one column 'who'" in said


MARCH_25 = 1_711_375_200  # 14:00 UTC on that day of 2024


@pytest.mark.parametrize(
    ("form", "start"),
    [
        ("2024-03-25T14:00:{:06.3f}Z", MARCH_25),
        ("2024-03-25 15:00:{:05.2f}+01:00", MARCH_25),
        ("3/25/2024 2:00:{:05.2f} PM", MARCH_25),
        ("5.3.2024 14:00:{:05.2f}", MARCH_25 - 20 * 86_400),
        ("14:00:{:05.2f}", 14 * 3600),
        ("2:00:{:05.2f} PM", 14 * 3600),
        ("59:{:05.2f}", 59 * 60),
        ("0 days 00:00:{:09.6f}", 0),
        ("{} s", 0),
    ],
)
def test_times_are_read_as_people_and_spreadsheets_write_them(file, form, start):
    stamps = read(file(text(rows=[(form.format(t), *rest) for t, *rest in ROWS])))["stamp"]
    assert stamps == [start * 10**9 + round(row[0] * 1e9) for row in ROWS]


def test_a_spreadsheets_days_are_a_unit_of_time(file):
    rows = [(45_376 + (14 * 3600 + t) / 86_400, *rest) for t, *rest in ROWS]
    seconds = np.array(read(file(text(rows=rows)), "t_days=t")["stamp"]) / 1e9
    assert seconds - MARCH_25 == pytest.approx([row[0] for row in ROWS], abs=1e-5)


def test_a_date_that_could_be_read_two_ways_is_spelled_out(file):
    path = file(text(rows=[(f"01/02/2024 9:00:{t:05.2f}", *rest) for t, *rest in ROWS]))
    assert read_tracks(path, None, "", {}).notes[0].endswith("was read as 02 January 2024")


def test_two_tracks_7_cm_apart_are_not_taken_for_degrees(file):
    rows = [(n / 4, name, 5 + 0.3 * n, 2 + 0.07 * name) for n in range(16) for name in (0, 1)]
    path = file(text("t,id,x,y", rows=rows))
    with open_recording(Input(path), Settings(**GRID)) as recording:
        pipeline = Pipeline(recording.settings)
        list(recording.play(pipeline))
        recording.refuse_if_useless(pipeline)
    assert not pipeline.problems.counts
