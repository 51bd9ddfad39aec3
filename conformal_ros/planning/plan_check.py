"""Checks the ego's plan against the latest regions, and later against where the agents went.

It goes by the stamps of its inputs, so a replay checks what the node would have.
"""

import itertools
import math
from collections import deque
from dataclasses import dataclass

import numpy as np

from conformal_ros.config.settings import Settings
from conformal_ros.core.data.frame import agent_name, ids_named
from conformal_ros.core.data.method import SECOND
from conformal_ros.core.data.regions import Answer
from conformal_ros.errors import InputError, Problems
from conformal_ros.jit import Array
from conformal_ros.messages.definition import Definitions
from conformal_ros.messages.geometry import IN_PLACE
from conformal_ros.messages.locator import Locator
from conformal_ros.messages.plans import Plan, PlanReader
from conformal_ros.planning.books import Correction, touches
from conformal_ros.planning.contact import Table, contacts
from conformal_ros.planning.counted import are_followers, are_named
from conformal_ros.planning.driving import drive, passing_time
from conformal_ros.planning.lanes import Ego, poses_of

_STEP, _LEAST_STEP = 0.1, 0.01  # seconds between the poses that are checked
_MOST_OPEN = 5000  # checks that wait to be judged
_ORIGIN = np.array([0.0, 0, 0, 0, 0, 0, 1])


@dataclass
class Check:
    """One plan against the regions of one moment."""

    stamp: int
    frame_id: str
    leads: Array  # (times,) seconds after the stamp
    poses: Array  # (times, 3) x, y and yaw of the centre of the ego's body
    formula: float  # the probability of contact, before the correction
    said: float  # and after it
    agent: str  # the one that it is likeliest to touch; empty if none is near
    worst: int  # the index of the time at which that is likeliest
    touched: bool = False  # known once it has been judged


class PlanCheck:
    """Give it each plan and each table, and then call `check`.

    Attributes:
        latest: The last check; None while `objection` says why there can be none.
        unchecked: How often there could be none, and why.
        books: The correction, with the counts of the plans that were judged.
    """

    def __init__(self, settings: Settings, locator: Locator) -> None:
        self.settings, self._locator = settings, locator
        self.books, self.unchecked = Correction(), Problems()
        self.ego = Ego(settings.robot_length, settings.robot_width)
        if not settings.robot_length:
            self.ego = Ego(radius=settings.robot_radius)
        self._ignored = list(map(bytes, ids_named(settings.ignore_ids)))
        # By the number of each table that a check waits for: its leads in that table, and whether
        # any agent was left out.
        self._open: deque[tuple[Check, dict[int, tuple[Array, bool]]]] = deque(maxlen=_MOST_OPEN)
        self.restart()

    def restart(self) -> None:
        """Forget the plan, the tables and the checks that wait. The books stay."""
        self._tables: dict[str, tuple[Answer, int]] = {}  # by topic, with the engine's number
        self._plan: Plan | None = None
        self._unseen: set[str] = set()  # the topics whose table is newer than the last check
        self.latest: Check | None = None
        self.objection = self._no_plan = f"no plan has arrived on {self.settings.plan_topic}"
        self._open.clear()

    def reset(self) -> None:
        """Start new books, for a new engine. A plan that is sent only once must stay."""
        self.books = Correction()
        self._tables.clear()
        self._open.clear()

    def set_type(self, name: str, definitions: Definitions) -> None:
        self._reader = PlanReader(definitions, name, self.settings.robot_speed)

    def take_plan(self, raw: bytes) -> None:
        """Raises InputError if it cannot be read. The plan before it no longer holds then."""
        try:
            self._plan = self._reader(raw)
        except InputError as error:
            self._plan, self._no_plan = None, f"the plan cannot be read: {error}"
            raise

    def take_table(self, topic: str, table: Answer, number: int) -> bool:
        """Returns whether a check is due. With several sources, not every table gets one."""
        before, _ = self._tables.get(topic, (table, 0))
        if table.stamp < before.stamp or table.frame_id != before.frame_id:
            self._open.clear()  # the engine has given up on their outcomes
            if self._plan and self._plan.stamp > table.stamp + SECOND:
                self._plan, self._no_plan = None, "no plan has arrived since time went back"
        self._tables[topic] = table, number
        self._unseen.add(topic)
        lately = self.latest and abs(table.stamp - self.latest.stamp) < _STEP * SECOND
        return not lately or len(self._unseen) == len(self.settings.prediction_topics)

    def check(self) -> Check | None:
        self._unseen.clear()
        try:
            self.latest, self.objection = self._check(), ""
        except InputError as error:
            self.latest, self.objection = None, str(error)
            self.unchecked.note(error.cause, self.objection)
        return self.latest

    def judge(self, outcomes: Array) -> list[Check]:
        """Enter in the books, and return, the checks whose tables now all have their outcomes."""
        tubes, closed, judged = outcomes.reshape(-1, self.settings.steps + 1), {}, []
        if len(tubes):  # the rows of a message come together
            numbers = tubes["message"][:, 0].copy()
            starts = [0, *((numbers[1:] != numbers[:-1]).nonzero()[0] + 1).tolist(), None]
            closed = {int(numbers[a]): tubes[a:b] for a, b in itertools.pairwise(starts)}
        newest = max(closed, default=0)
        for check, asked in self._open:
            if asked and min(asked) > newest:  # and so are those of all later checks
                break
            for number in closed.keys() & asked:
                leads, left_out = asked.pop(number)
                table, poses = Table(closed[number], leads), check.poses[None]
                if left_out:  # outcomes have the published rows, so these are the same agents
                    table = self._counted(table, poses)
                check.touched |= bool(touches(*table, poses, self.ego)[0])
            if not asked:
                self.books.record(check.said, check.touched)
                judged.append(check)
        if judged:
            self._open = deque((each for each in self._open if each[1]), _MOST_OPEN)
        return judged

    def require_fresh(self, now: int) -> None:
        """Raises InputError unless the plan and every source's regions are up to date."""
        settings = self.settings
        if not self._plan:
            raise InputError(self._no_plan, "no plan")
        age = (now - (self._plan.stamp or now)) / SECOND
        if 0 < settings.plan_timeout < age:
            raise InputError(f"the plan is {age:.1f} s old, past 'plan_timeout'", "stale plan")
        for topic in settings.prediction_topics:
            if topic not in self._tables:
                raise InputError(f"no regions have come from {topic}", "no regions")
            age = (now - self._tables[topic][0].stamp) / SECOND
            if abs(age) > min(settings.input_timeout, settings.horizon / 2):
                raise InputError(f"the regions of {topic} are {age:.1f} s old", "stale regions")

    def _check(self) -> Check:
        settings, stamps = self.settings, [table.stamp for table, _ in self._tables.values()]
        now = max([*stamps, self._plan.stamp if self._plan else 0])
        self.require_fresh(now)
        frame_id, *others = sorted({t.frame_id.lstrip("/") for t, _ in self._tables.values()})
        if others:
            text = f"the regions are in '{frame_id}' and '{others[0]}': set 'target_frame'"
            raise InputError(text, "frame")
        assert self._plan
        plan = self._plan = self._plan if self._plan.stamp else self._plan._replace(stamp=now)
        robot = _ORIGIN
        if len(plan.speeds):
            robot, now = self._robot(frame_id, now)
        reach = settings.horizon - (now - min(stamps)) / SECOND
        step, width = _STEP, self.ego.width + 2 * self.ego.radius
        for topic, (table, _) in self._tables.items():
            if np.count_nonzero(table.predictions["kept"]) < len(table.predictions):
                raise InputError(f"an agent on {topic} has no position", "lost agent")
            # So that nobody passes through the ego between two poses.
            passing = passing_time(table.rows.reshape(-1, settings.steps + 1), width)
            step = min(step, max(passing / 2, _LEAST_STEP))
        leads = np.arange(count := math.ceil(reach / step - 1e-6) + 1) * (reach / (count - 1))
        along = leads if len(plan.speeds) else leads + (now - plan.stamp) / SECOND
        poses = drive(plan, self._frame_of(plan, frame_id), robot, along, settings.robot_offset)

        tables, asked = [], {}
        for table, number in self._tables.values():
            tubes = table.rows.reshape(-1, settings.steps + 1)
            theirs = Table(tubes, leads + (now - table.stamp) / SECOND)
            tables.append(self._counted(theirs, poses))
            if len(table.rows) and len(table.predictions):  # or no outcomes will come
                asked[number] = theirs.leads, tables[-1] is not theirs
        (found,) = contacts(tables, poses_of(poses, self.ego), np.ones(count), self.ego)
        formula, agent = 1 - found["clear"], agent_name(found["agent"]) if found["most"] else ""
        said = float(self.books.raised(formula))
        check = Check(now, frame_id, leads, poses[0], float(formula), said, agent, found["time"])
        self._open.append((check, asked))
        return check

    def _counted(self, table: Table, poses: Array) -> Table:
        tubes, leads = table
        out = np.zeros(len(tubes), bool)
        if len(tubes) and self._ignored:
            out |= are_named(tubes, self._ignored)
        if len(tubes) and not self.settings.count_followers:
            out |= are_followers(tubes, leads[0], poses, self.ego)
        return Table(tubes.compress(~out, axis=0), leads) if out.any() else table

    def _robot(self, frame_id: str, now: int) -> tuple[Array, int]:
        """Its newest pose, and the present, which that pose may show to be later."""
        transforms, robot = self._locator.transforms, self.settings.robot_frame
        pose, stamp = transforms.pose(robot, frame_id), transforms.oldest_link(robot, frame_id)
        if stamp is not None:
            if (age := (now - stamp) / SECOND) > self.settings.input_timeout:
                raise InputError(f"the pose of '{robot}' in TF is {age:.1f} s old", "stale pose")
            # A localiser such as AMCL stamps its transform ahead of the clock.
            self.require_fresh(now := max(now, min(stamp, self._locator.clock())))
        return np.array(pose, float), now

    def _frame_of(self, plan: Plan, frame_id: str) -> Array:
        """A frame that moves is taken where it was when the plan was made."""
        if plan.frame_id == frame_id:
            return IN_PLACE
        transforms, stamp = self._locator.transforms, None
        if not self.settings.is_fixed(plan.frame_id):
            stamp = min(plan.stamp, transforms.oldest_link(plan.frame_id, frame_id) or plan.stamp)
        return np.array(transforms.pose(plan.frame_id, frame_id, stamp), float)
