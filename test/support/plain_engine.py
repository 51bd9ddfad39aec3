"""The method of docs/method.md in plain Python, for one group of moving agents seen at 10 Hz.

Points are x + iy. `Loop` is the calibration, and a subclass gives it a scale.
"""

import math
from types import SimpleNamespace

import numpy as np

from support.streams import AHEAD, LEADS, RATE

ALPHA, WINDOW, STEPS = 0.1, 300, len(LEADS)
LIMITS = {"car": (40, 6), "pedestrian": (6, 2)}  # top speed and top acceleration


class Loop:
    """A scale's `shape` gives each prediction its `centres` and `sigmas`, by mode and step."""

    least_theta = 0.0

    def __init__(self, label):
        self.label, (self.top_speed, self.top_acceleration) = label, LIMITS[label]
        self.tracks, self.waiting, self.scores = {}, [], []
        self.novelty, self.peak = 1.0, 0.0
        self.theta, self.debt, self.quantile, self.threshold = 0.0, 0.0, math.inf, math.inf

    def step(self, n, agents):
        """Each agent has an id, a place, paths, their probabilities, a velocity and a yaw."""
        issued = [self.see(n, agent) for agent in agents]
        self.peak *= math.exp(-1 / RATE / 3)
        self.calibrate()
        self.shape(issued)
        for p in issued:
            self.size(p)
        self.peak = max(self.peak, len(self.waiting) + len(issued))
        for p in self.waiting:
            self.resolve(n, p)
        self.waiting = [p for p in self.waiting if not p.closed] + issued
        return issued

    def see(self, n, agent):
        track = self.tracks.setdefault(agent.id, SimpleNamespace(at={}, last=None))
        velocity = (agent.place - track.at[n - 1]) * RATE if track.at else None
        self.follow(track, velocity, agent)
        track.at[n], track.last, track.n = agent.place, velocity, n
        p = SimpleNamespace(**vars(agent), n=n, track=track, scores=[], missed=False, closed=False)
        moves = np.diff(p.paths, prepend=p.place)
        p.headings, p.least_score = moves / abs(moves), 0.0
        p.novelty = 1 if velocity is None else 1 / AHEAD[-1]
        return p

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

    def size(self, p):
        axes = self.threshold * p.sigmas * (1 + 1e-6)
        if self.threshold == math.inf:
            known = p.velocity or p.track.last or (p.paths[0, 0] - p.place) / LEADS[0]
            reach = 0.3 + LEADS + self.top_acceleration * LEADS**2 / 2
            axes[:] = (abs(p.place + known * LEADS - p.centres) + reach)[..., None]
        p.axes = np.clip(axes, 0.05, self.top_speed * LEADS[:, None])

    def resolve(self, n, p):
        k, gain = len(p.scores), 1 / max(self.peak, 8)
        due = p.n + 5 * (k + 1)
        if due == n and n in p.track.at:
            error = p.track.at[n] - p.centres[:, k]
            local = error / p.headings[:, k]
            u, v = local.real / p.sigmas[:, k, 0], local.imag / p.sigmas[:, k, 1]
            best = np.hypot(u, v).argmin()
            p.scores.append(math.hypot(u[best], v[best]))
            self.learn_step(p, k, error, complex(u[best], v[best]))
            size = np.hypot(local.real / p.axes[:, k, 0], local.imag / p.axes[:, k, 1])
            if size.min() > 1 and not p.missed:
                p.missed = True
                self.adapt(1 - ALPHA, gain)
        p.closed = len(p.scores) == STEPS or (due <= n and n - p.track.n > RATE)
        if p.closed and not p.missed:
            self.adapt(-ALPHA * len(p.scores) / STEPS, gain)
        if len(p.scores) == STEPS:
            self.scores.append(max(*p.scores, p.least_score))
            self.novelty += (p.novelty - self.novelty) / min(len(self.scores), WINDOW)
            self.learn_future(p, gain)

    def owes(self):
        return self.debt > 2 * max(self.peak, 8)

    def adapt(self, excess, gain):
        self.debt = max(self.debt + excess, min(self.debt, -2 * max(self.peak, 8)))
        if excess > 0 or not self.owes():
            self.theta = min(max(self.theta + gain * excess, self.least_theta), 3)

    def learn_future(self, p, gain):
        pass


class Learned(Loop):
    """`scale: learned`."""

    def __init__(self, label):
        super().__init__(label)
        self.growth = self.aspect = 0.0
        self.gram, self.moment = np.zeros((STEPS, 3, 3)), np.zeros((STEPS, 3))

    def follow(self, track, velocity, agent):
        if velocity is None:
            track.mean, track.error = 0, None
        else:
            share = max(1 - math.exp(-1 / RATE), 1 / len(track.at))
            track.mean += (velocity - track.mean) * share

    def shape(self, issued):
        sigma = 2.25 * (LEADS / 2.25) ** (0.9 + self.growth)
        self.mean_log_step = np.average(np.log(np.arange(1, STEPS + 1)), weights=sigma**2)
        ridge = 0.01 * max(self.peak, 10) * np.eye(3)
        weights = np.linalg.solve(self.gram + ridge, self.moment[..., None])[..., 0]
        for p in issued:
            track, predicted = p.track, (p.paths[0] - p.place) / LEADS
            known = track.last is not None
            differences = [(v - predicted) * known for v in (track.last or 0, track.mean)]
            p.cues, p.leans = np.stack([0.3 * predicted, *differences], axis=1), []
            p.shifts = (weights * p.cues).sum(axis=1) * LEADS
            p.centres = p.paths + p.shifts
            error = 0.32 if track.error is None else min(track.error, 1.6)
            odds = p.probabilities / p.probabilities[0]
            factors = ((error + 0.05) / 0.22) ** 0.25 * odds**0.3
            p.sigmas = np.outer(factors, sigma)[..., None] * np.exp([self.aspect, -self.aspect])

    def learn_step(self, p, k, errors, score):
        p.leans.append((score.real**2 - score.imag**2) / abs(score) ** 2)
        residual = errors[abs(errors).argmin()] / LEADS[k]
        cues, keep = p.cues[k], 1 - 1 / max(5000, 20 * self.peak)
        weight = 1 / (1 + (abs(residual) ** 2 + (abs(cues[1:]) ** 2).sum()) / 4)
        self.gram[k] = keep * self.gram[k] + weight * np.outer(cues, cues.conj()).real
        error = residual + p.shifts[k] / LEADS[k]
        self.moment[k] = keep * self.moment[k] + weight * (cues * np.conj(error)).real
        if k == 0:
            latest = abs(errors[0]) / LEADS[0]
            before = latest if p.track.error is None else p.track.error
            p.track.error = before + (latest - before) * (1 - math.exp(-0.1))

    def learn_future(self, p, gain):
        near_the_edge = 1 / 1.35 < max(p.scores) / self.threshold < 1.35
        if self.lack <= 1 + 1e-9 and near_the_edge:
            worst, rate = np.argmax(p.scores), 0.03 * gain / ALPHA
            self.aspect += rate * (p.leans[worst] - 0.2 * self.aspect)
            self.growth += rate * (math.log(worst + 1) - self.mean_log_step - 0.2 * self.growth)
