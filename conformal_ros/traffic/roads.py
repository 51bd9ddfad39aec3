"""Vehicles that follow each other along lanes, stop at signals, change lanes and turn off.

They drive by the intelligent driver model (Treiber et al.). A vehicle that reaches the end of the
road comes in again at its start, as a new agent.
"""

from dataclasses import dataclass

import numpy as np

from conformal_ros.config.settings import CLASSES
from conformal_ros.jit import Array
from conformal_ros.traffic.motion import RATE, Motion, log_uniform, noise

LANE = 3.5  # metres
_CAR, _TRUCK = CLASSES.index("car"), CLASSES.index("truck")
_SIDE_ROAD = 40.0  # metres for which a vehicle that turns off is still seen


@dataclass(frozen=True)
class Road:
    """Traffic keeps right. A place is `along` its own direction, at an `offset` to the right."""

    centre: Array  # the middle line, a point for each metre
    lanes: int  # in each direction
    speed_limit: float
    junctions: Array  # metres along the centre

    def lane_points(self, along: Array, offset: Array) -> Array:
        """A negative `along` is that far from the other end, in the other direction."""
        metres = np.arange(len(self.centre))
        place = np.where(along < 0, metres[-1] + along, along)
        tangent = np.interp(place, metres, np.gradient(self.centre)) * np.where(along < 0, -1, 1)
        beyond = (place - place.clip(0, metres[-1])) * np.where(along < 0, -1, 1)
        return np.interp(place, metres, self.centre) + tangent * (beyond - 1j * offset)  # type: ignore[no-any-return]

    def route_points(
        self, way: Array, radius: Array, along: Array, offset: Array, turned: Array, side: Array
    ) -> tuple[Array, Array]:
        """Places and directions. The last `turned` metres are a quarter circle, then a line."""
        radius = np.where(side > 0, 1.8, 1) * radius
        start = self.lane_points(way * (along - turned), offset)
        ahead = self.lane_points(way * (along - turned + 1), offset) - start
        ahead, angle = np.exp(1j * np.angle(ahead)), np.minimum(turned / radius, np.pi / 2)
        aside = side * (radius * (1 - np.cos(angle)) + turned - radius * angle)
        places = start + ahead * (radius * np.sin(angle) + 1j * aside)
        return places, ahead * np.exp(1j * side * angle)


def random_road(random: np.random.Generator) -> Road:
    limit = log_uniform(random, 6, 33)
    town = limit < 17
    length = round(random.uniform(150, 300) if town else random.uniform(300, 700))
    curvature = np.zeros(length)
    for start in random.integers(length, size=random.integers(4)):
        radius = log_uniform(random, 15, 300) if town else random.uniform(200, 1500)
        curvature[start : start + random.integers(15, 40 if town else 200)] = (
            random.choice([-1, 1]) / radius
        )
    heading = random.uniform(0, 2 * np.pi) + np.cumsum(
        np.convolve(curvature, np.ones(9) / 9, "same")
    )
    junctions = np.arange(random.uniform(50, 90), length - 50, random.uniform(60, 160))
    lanes = int(random.integers(1, 3 if town else 4))
    return Road(np.cumsum(np.exp(1j * heading)), lanes, limit, junctions[: 9 * town])


def vehicles(random: np.random.Generator, seconds: int, road: Road, each_lane: int) -> Motion:
    drivers = _Drivers(random, road, each_lane)
    states = [drivers.drive(n / RATE) for n in range(-15 * RATE, seconds * RATE + 1)][15 * RATE :]
    along, offset, turned, side, laps, to_junction = map(np.array, zip(*states, strict=True))
    places, ahead = road.route_points(drivers.way, drivers.radius, along, offset, turned, side)
    velocities = np.diff(places, axis=0) * RATE
    seen = (turned[:-1] < _SIDE_ROAD) & (np.diff(laps, axis=0) == 0)
    ids = np.where(seen, laps[:-1] * len(drivers.way) + np.arange(len(drivers.way)), -1)
    facing = np.where(abs(velocities) > 0.1, velocities, ahead[:-1])

    def lanes(metres: Array, blend: Array, turn: Array) -> Array:
        """How each vehicle would move by driving `metres`, (frames, vehicles, modes, steps).

        It gets `blend` lanes to the right. At the next junction, a `turn` of 1 is to the left and
        -1 to the right; but a vehicle that is well into its own turn keeps to that.
        """
        here, beside, gone, own, fork = (
            a[:-1, :, None, None] for a in (along, offset, turned, side, to_junction)
        )
        route = drivers.way[:, None, None], drivers.radius[:, None, None]
        turn, past = np.where(gone > 4, own, turn), np.where(gone > 0, gone, -fork)
        start, end = (
            road.route_points(
                *route,
                here + m,
                beside + LANE * b * (turn == 0),
                (past + m).clip(0) * abs(turn),
                turn,
            )[0]
            for m, b in ((0, 0), (metres, blend))
        )
        return end - start

    labels = np.where(random.random(len(drivers.way)) < 0.1, _TRUCK, _CAR)
    return Motion(places[:-1], velocities * seen, ids, labels, np.angle(facing), lanes, len(labels))


class _Drivers:
    def __init__(self, random: np.random.Generator, road: Road, each_lane: int) -> None:
        self._random, self._road, self._length = random, road, len(road.centre) - 1.0
        n = 2 * road.lanes * each_lane
        self.way, self.radius = np.where(np.arange(n) < n // 2, 1, -1), random.uniform(6, 11, n)
        self._lane = np.arange(n) // each_lane % road.lanes
        self._along = (
            (np.arange(n) % each_lane + random.uniform(0.1, 0.5, n)) * self._length / each_lane
        )
        self._offset = LANE * (self._lane + 0.5)
        self._speed = np.full(n, 0.4 * road.speed_limit)
        self._push, self._whim, self._drift, self._turned, self._side = np.zeros((5, n))
        self._laps, self._mood = np.zeros(n, int), np.ones(n)

        self._wish = road.speed_limit * random.uniform(0.75, 1.15, n)
        self._power, self._headway = random.uniform(1, 2.6, n), random.uniform(0.8, 2, n)
        self._rough, self._wobble = random.uniform(0.08, 0.8), log_uniform(random, 0.03, 0.35)
        self._moody, self._turning = log_uniform(random, 5e-4, 0.01), random.uniform(0, 0.5)
        self._cornering = log_uniform(random, 2, 12)  # m/s² sideways, in turning off
        self._signals = (
            random.uniform(20, 50, len(road.junctions)),
            random.random(len(road.junctions)),
        )
        bend = abs(np.gradient(np.unwrap(np.angle(np.gradient(road.centre)))))
        self._bend_speed = np.sqrt(2.2 / (bend + 1e-5))  # for 2.2 m/s² sideways

    def drive(self, time: float) -> tuple[Array, ...]:
        """One frame on. Returns along, offset, metres turned off, side, lap and metres to go."""
        random, v, dt = self._random, self._speed, 1 / RATE
        lots, jolts = random.random((4, len(v))), noise(random, len(v))
        self._mood = np.where(lots[0] < self._moody, np.minimum(0.2 + 1.5 * lots[1], 1), self._mood)
        to_junction, red = self._next_junction(time)
        gap, closing = self._leaders()
        stops = red & (to_junction - 4 < gap) & (v * v < 8 * (to_junction - 5))
        gap, closing = np.where(stops, to_junction - 4, gap), np.where(stops, v, closing)

        wish = np.minimum(self._wish * self._mood, self._safe_speed(to_junction))
        room = 2 + np.maximum(0, v * self._headway + v * closing / np.sqrt(8 * self._power))
        self._whim += -self._whim * dt / 1.5 + self._rough * (dt / 0.75) ** 0.5 * jolts.real
        ask = self._power * (1 - (v / wish) ** 4 - (room / np.maximum(gap, 0.3)) ** 2)
        self._push += (
            (np.maximum(ask + self._whim * np.minimum(v / 2, 1), -5) - self._push) * dt / 0.5
        )
        self._speed = v = np.maximum(v + self._push * dt, 0)
        self._push = np.where(v > 0, self._push, np.maximum(self._push, 0))

        at_junction = to_junction < v * dt
        self._turned += v * dt * ((self._turned > 0) | (at_junction & (self._side != 0)))
        decides = (self._turned == 0) & (to_junction < 35) & (to_junction + v * dt >= 35)
        self._side = np.where(decides & (lots[2] < self._turning), np.sign(jolts.imag), self._side)
        self._steer(lots[3] < 0.003 * (v > 3), jolts.imag)
        self._along += v * dt
        ends = self._along > self._length
        self._along[ends], self._turned[ends], self._side[ends] = 1e-3, 0, 0
        self._laps += ends
        state = self._along, self._offset, self._turned, self._side, self._laps
        return *(a.copy() for a in state), self._next_junction(time)[0]

    def _next_junction(self, time: float) -> tuple[Array, Array]:
        """Metres to where each vehicle would start to turn off, and whether the signal is red."""
        period, phase = self._signals
        junctions = np.append(self._road.junctions, np.nan)
        places = np.where(self.way[:, None] > 0, junctions, self._length - junctions)
        ahead = places - self.radius[:, None] - self._along[:, None]
        ahead[~(ahead >= 0) | (self._turned[:, None] > 0)] = 1e4
        red = np.append((time / period + phase) % 1 < 0.4, False)
        return ahead.min(axis=1), red[ahead.argmin(axis=1)] & (ahead.min(axis=1) < 1e4)

    def _leaders(self) -> tuple[Array, Array]:
        """The gap to the vehicle ahead, and the speed at which it closes."""
        ahead = (self._along - self._along[:, None] - 1e-6) % self._length
        gone = self._turned > 5
        beside = (abs(self._offset - self._offset[:, None]) > 2.4) | (self.way != self.way[:, None])
        ahead[beside | gone | gone[:, None]] = 1e4
        return ahead.min(axis=1) - 4.5, self._speed - self._speed[ahead.argmin(axis=1)]

    def _safe_speed(self, to_junction: Array) -> Array:
        """From which each vehicle can slow down for the bends ahead, and for turning off."""
        ahead = np.arange(0, 40, 4)
        places = self._along[:, None] + ahead
        places = np.where(self.way[:, None] > 0, places, self._length - places)
        bends = self._bend_speed[places.clip(0, self._length).astype(int)] ** 2 + 2.5 * ahead
        turn = self._cornering * self.radius + 3 * np.where(
            self._turned > 0, (self._turned - 10).clip(0), to_junction
        )
        return np.sqrt(np.minimum(bends.min(axis=1), np.where(self._side != 0, turn, np.inf)))  # type: ignore[no-any-return]

    def _steer(self, changes_lane: Array, jolts: Array) -> None:
        self._lane = (self._lane + changes_lane * np.sign(jolts).astype(int)).clip(
            0, self._road.lanes - 1
        )
        pull = 0.45 * (LANE * (self._lane + 0.5) - self._offset) - 1.2 * self._drift
        self._drift += pull / RATE + self._wobble * jolts / RATE**0.5
        self._offset = self._offset + self._drift / RATE * np.minimum(self._speed / 5, 1)
