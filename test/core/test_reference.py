"""The compiled `scale: learned` against a plain version of it, as docs/method.md tells it."""

import math
from types import SimpleNamespace

import numpy as np
import pytest

from conformal_ros import Engine, Settings, frame_from_arrays
from support.streams import LEADS, RATE, crowd, xy

ALPHA, WINDOW, STEPS = 0.1, 300, len(LEADS)
PROBABILITIES = np.array([0.7, 0.3])


class Reference:
    """One group of moving cars, seen at 10 Hz. Points are x + iy."""

    def __init__(self):
        self.tracks, self.waiting, self.scores = {}, [], []
        self.novelty = 1.0
        self.theta, self.debt, self.quantile, self.threshold = 0.0, 0.0, math.inf, math.inf
        self.peak = self.growth = self.aspect = 0.0
        self.gram, self.moment = np.zeros((STEPS, 3, 3)), np.zeros((STEPS, 3))

    def step(self, n, ids, places, paths):
        for name, place in zip(ids, places, strict=True):
            self.see(n, name, place)
        self.peak *= math.exp(-1 / RATE / 3)
        self.calibrate()
        ridge = 0.01 * max(self.peak, 10) * np.eye(3)
        weights = np.linalg.solve(self.gram + ridge, self.moment[..., None])[..., 0]
        issued = [
            self.issue(n, self.tracks[i], path, weights) for i, path in zip(ids, paths, strict=True)
        ]
        self.peak = max(self.peak, len(self.waiting) + len(issued))
        for p in self.waiting:
            self.resolve(n, p)
        self.waiting = [p for p in self.waiting if not p.closed] + issued
        return issued

    def see(self, n, name, place):
        track = self.tracks.setdefault(name, SimpleNamespace(at={}, mean=0, last=None, error=None))
        if track.at:
            track.last = (place - track.at[n - 1]) * RATE
            track.mean += (track.last - track.mean) * max(
                1 - math.exp(-1 / RATE), 1 / len(track.at)
            )
        track.at[n] = place

    def resolve(self, n, p):
        k, gain = len(p.scores), 1 / max(self.peak, 8)
        due = p.n + 5 * (k + 1)
        if due == n and n in p.track.at:
            error = p.track.at[n] - p.centres[:, k]
            local = error / p.headings[:, k]
            u, v = local.real / p.sigmas[:, k, 0], local.imag / p.sigmas[:, k, 1]
            best = np.hypot(u, v).argmin()
            p.scores.append(math.hypot(u[best], v[best]))
            p.leans.append((u[best] ** 2 - v[best] ** 2) / p.scores[-1] ** 2)
            self.fit(p, k, error[abs(error).argmin()] / LEADS[k])
            if k == 0:
                before = abs(error[0]) / LEADS[0] if p.track.error is None else p.track.error
                p.track.error = before + (abs(error[0]) / LEADS[0] - before) * (1 - math.exp(-0.1))
            size = np.hypot(local.real / p.axes[:, k, 0], local.imag / p.axes[:, k, 1])
            if size.min() > 1 and not p.missed:
                p.missed = True
                self.adapt(1 - ALPHA, gain)
        p.closed = len(p.scores) == STEPS or (due <= n and n - max(p.track.at) > RATE)
        if p.closed and not p.missed:
            self.adapt(-ALPHA * len(p.scores) / STEPS, gain)
        if len(p.scores) == STEPS:
            self.scores.append(max(p.scores))
            self.novelty += (p.novelty - self.novelty) / min(len(self.scores), WINDOW)
            if self.lack <= 1 + 1e-9 and abs(
                math.log(max(p.scores) / self.threshold + 1e-300)
            ) < math.log(1.35):
                worst, rate = np.argmax(p.scores), 0.03 * gain / ALPHA
                self.aspect += rate * (p.leans[worst] - 0.2 * self.aspect)
                self.growth += rate * (math.log(worst + 1) - self.mean_log_step - 0.2 * self.growth)

    def owes(self):
        return self.debt > 2 * max(self.peak, 8)

    def adapt(self, excess, gain):
        self.debt = max(self.debt + excess, min(self.debt, -2 * max(self.peak, 8)))
        if excess > 0 or not self.owes():
            self.theta = min(max(self.theta + gain * excess, 0), 3)

    def fit(self, p, k, residual):
        cues, keep = p.cues[k], 1 - 1 / max(5000, 20 * self.peak)
        weight = 1 / (1 + (abs(residual) ** 2 + (abs(cues[1:]) ** 2).sum()) / 4)
        self.gram[k] = keep * self.gram[k] + weight * np.outer(cues, cues.conj()).real
        error = residual + p.shifts[k] / LEADS[k]
        self.moment[k] = keep * self.moment[k] + weight * (cues * np.conj(error)).real

    def calibrate(self):
        window = sorted(self.scores[-WINDOW:])
        self.lack = 1 / ((len(window) * self.novelty + 1) * ALPHA)
        if len(window) >= 30:
            quantile = max(window[-(-(len(window) + 1) * 9 // 10) - 1], 0.05)
            quantile *= max(self.lack, 1) ** 0.5
            if quantile > self.quantile and self.theta > 0.2 and not self.owes():
                self.theta = max(self.theta - (1 - self.quantile / quantile), 0.2)
            if self.quantile == math.inf:
                self.theta = max(self.theta, 0.4)
            self.quantile = quantile
            self.threshold = quantile * math.exp(self.theta)
        self.sigma = 2.25 * (LEADS / 2.25) ** (0.9 + self.growth)
        self.mean_log_step = np.average(np.log(np.arange(1, STEPS + 1)), weights=self.sigma**2)

    def issue(self, n, track, paths, weights):
        p = SimpleNamespace(n=n, track=track, scores=[], leans=[], missed=False, closed=False)
        predicted, known = (paths[0] - track.at[n]) / LEADS, track.last is not None
        differences = [(v - predicted) * known for v in (track.last or 0, track.mean)]
        p.novelty = 1 / 30 if known else 1
        p.cues = np.stack([0.3 * predicted, *differences], axis=1)
        p.shifts = (weights * p.cues).sum(axis=1) * LEADS
        p.centres = paths + p.shifts
        moves = np.diff(paths, prepend=track.at[n])
        p.headings = moves / abs(moves)
        error = 0.32 if track.error is None else min(track.error, 1.6)
        factors = ((error + 0.05) / 0.22) ** 0.25 * (PROBABILITIES / PROBABILITIES[0]) ** 0.3
        p.sigmas = np.outer(factors, self.sigma)[..., None] * np.exp([self.aspect, -self.aspect])
        p.axes = np.clip(self.threshold * p.sigmas * (1 + 1e-6), 0.05, 40 * LEADS[:, None])
        if self.threshold == math.inf:
            coasted = track.at[n] + (track.last if known else predicted[0]) * LEADS
            p.axes[:] = (abs(coasted - p.centres) + 0.3 + LEADS + 3 * LEADS**2)[..., None]
        return p


@pytest.mark.parametrize("seed", [0, 1])
def test_the_compiled_engine_equals_the_plain_one(seed):
    swerve = np.where(np.arange(60 * RATE) < 30 * RATE, 0.15, 0.5)[:, None]
    traffic = crowd(60, 8, swerve, seed, lifetime=12, speed=8, across=0.5)
    engine, reference = (
        Engine(Settings(horizon=3, scale="learned", window=WINDOW, carry_time=0)),
        Reference(),
    )
    for n, (ids, places) in enumerate(zip(traffic.ids, traffic.places, strict=True)):
        velocities = traffic.velocities[n, :, None] * np.array([1.02, 0.98 + 0.02j])
        paths = places[:, None, None] + velocities[:, :, None] * LEADS
        details = {"probabilities": np.tile(PROBABILITIES, (8, 1)), "labels": ["car"] * 8}
        frame = frame_from_arrays(
            1 + n / RATE, ids.tolist(), xy(places), xy(paths), LEADS, **details
        )
        rows, expected = engine.step(frame).tubes[:, 1:], reference.step(n, ids, places, paths)

        found = rows["x"] + 1j * rows["y"], np.stack([rows["half_length"], rows["half_width"]], -1)
        np.testing.assert_allclose(found[0], np.concatenate([p.centres for p in expected]), 0, 1e-4)
        np.testing.assert_allclose(found[1], np.concatenate([p.axes for p in expected]), 1e-4)
        headings = np.concatenate([p.headings for p in expected])
        np.testing.assert_allclose(np.exp(1j * rows["yaw"]), headings, 0, 1e-5)
    assert abs(reference.aspect) > 0.05 < abs(reference.growth)
