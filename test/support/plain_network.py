"""`scale: network` in plain numpy, for agents that move at over 0.5 m/s and report a yaw."""

import math

import numpy as np

from support.plain_engine import Loop
from support.streams import LEADS, RATE

DT, HORIZON = 1 / RATE, LEADS[-1]
AVERAGING = np.array([0.1, 0.3, 1, 3])  # seconds
BASIS = np.stack([np.ones(len(LEADS)), np.log(LEADS / HORIZON / 0.75), LEADS / HORIZON - 0.75], 1)
SIDEWAYS = 11  # the first features, whose sign a mirror changes


def near_exp(x):
    return (1 + np.maximum(x, -16) / 16) ** 16


def compressed(x):
    return np.nan_to_num(2 * np.sign(x) * ((1 + 2 * np.minimum(abs(x), 300)) ** 0.25 - 1))


def layers_of(weights):
    hidden, head, bypass = np.split(weights, [32 * 48, 32 * 48 + 12 * 32])
    return hidden.reshape(32, 48), head.reshape(12, 32), bypass.reshape(12, 48)


def forward(weights, inputs):
    """From (modes, 48) to the hidden units and the outputs."""
    hidden, head, bypass = layers_of(weights)
    units = np.maximum(inputs @ hidden.T, 0)
    return units, units @ head.T + inputs @ bypass.T


def in_metres(outputs, basis, guesses):
    """Shifts, along + i across, and half lengths and widths. Each is (modes, steps)."""
    sums = outputs.reshape(-1, 4, 3) @ np.swapaxes(basis, -1, -2)
    along, across, *sizes = np.clip(sums, -15, 15).transpose(1, 0, 2)
    length, width = 2 * guesses * near_exp(0.7 * np.array(sizes)) + 0.03
    return 0.5 * guesses * (along + 1j * across), length, width


def loss(outputs, samples, yardsticks=None):
    """Of each sample, and the half axes. The centre's error is measured in `yardsticks`."""
    seen = np.arange(samples["leads"].shape[1]) < samples["steps"][:, None]
    guesses = samples["guess"][:, None] * samples["leads"]
    shifts, length, width = in_metres(outputs, np.insert(samples["basis"], 0, 1, axis=2), guesses)
    error, (body_length, body_width) = samples["errors"] @ [1, 1j] - shifts, samples["bodies"].T
    grown = (length + body_length[:, None]) * (width + body_width[:, None])
    ground = (seen * (grown - (body_length * body_width)[:, None])).sum(axis=1)

    def squared(length, width):
        return (error.real / length) ** 2 + (error.imag / width) ** 2

    score = (seen * (squared(length, width) + 1e-5) ** 4).sum(axis=1) ** (1 / 8)
    hinge = 2 * np.tanh(0.2 * np.log1p(score ** (1 / 0.2)) / 2)
    centring = (seen * np.log(squared(*yardsticks or (length, width)) + 0.2)).sum(axis=1)
    return np.log(ground) + 2 / 0.2 * hinge + centring / samples["steps"], (length, width)


def gradient(weights, samples):
    """Of the mean loss: by central differences at the outputs, and from there by the chain rule."""
    inputs = compressed(samples["inputs"].astype(float))
    units, outputs = forward(weights, inputs)
    _, yardsticks = loss(outputs, samples)
    ups, downs = (
        np.array([loss(outputs + nudge, samples, yardsticks)[0] for nudge in side * np.eye(12)])
        for side in (1e-6, -1e-6)
    )
    d_outputs = (ups - downs) / 2e-6 / len(samples)
    d_units = (layers_of(weights)[1].T @ d_outputs) * (units.T > 0)
    parts = d_units @ inputs, d_outputs @ units, d_outputs @ inputs
    return np.concatenate([part.ravel() for part in parts])


class AdamW:
    """With a clipped gradient, a decay towards the start, and a slow average of the weights."""

    def __init__(self, start):
        self.start = self.weights = self.average = start.astype(float)
        self.mean = self.square = self.steps = 0

    def step(self, samples, rate, decay):
        """Returns the gradient."""
        whole, rate = gradient(self.weights, samples), rate * len(samples) / 128
        slope, self.steps = whole * min(5 / np.linalg.norm(whole), 1), self.steps + 1
        self.mean = 0.9 * self.mean + 0.1 * slope
        self.square = 0.999 * self.square + 0.001 * slope**2
        unbias = math.sqrt(1 - 0.999**self.steps) / (1 - 0.9**self.steps)
        move = unbias * self.mean / (np.sqrt(self.square) + 1e-8)
        self.weights = self.weights - rate * (move + decay * (self.weights - self.start))
        self.average = 0.97 * self.average + 0.03 * self.weights
        return whole


class Network(Loop):
    """With fixed weights."""

    least_theta = -0.1

    def __init__(self, label, weights):
        super().__init__(label)
        self.weights, self.walks = weights.astype(float), label == "pedestrian"

    def follow(self, track, velocity, agent):
        if velocity is None:
            track.age = track.yaw_rate = track.top_speed = 0.0
            track.means, track.jitter, track.exact = np.zeros(4, complex), np.zeros(2), []
        else:
            before, track.age = track.age, track.age + DT
            shares = np.maximum(1 - np.exp(-DT / AVERAGING), DT / track.age)
            track.means += shares * (velocity - track.means)
            track.yaw_rate += shares[1] * ((agent.yaw - track.yaw) / DT - track.yaw_rate)
            if before:
                shares = np.maximum(1 - np.exp(-DT / AVERAGING[[1, 3]]), DT / before)
                track.jitter += shares * (abs(velocity - track.last) - track.jitter)
            if track.age > 1:
                track.top_speed = max(track.top_speed * (1 - DT / 20), abs(track.means[2]))
        track.yaw = agent.yaw

    def neighbours(self, p, others, heading):
        """Their velocity relative to the agent's, their weight, and how crowded it is."""
        length, width, ahead, reach = (2, 1, 0, 4) if self.walks else (15, 2, 22.5, 28)
        offsets = np.array([other.place - p.place for other in others]) / heading
        velocities = np.array([other.track.means[1] for other in others]) / heading
        near = abs(offsets - ahead) < reach
        apart = abs(offsets.real) / length + (offsets.imag / width) ** 2
        leads = near & ((offsets.real > 0) | self.walks) & (apart < 8) & (velocities.real > -0.3)
        weights = leads * near_exp(-apart)
        pull = weights @ (velocities - p.track.means[1] / heading) / (weights.sum() + 0.1)
        return pull, weights.sum(), near @ near_exp(-abs(offsets) / length)

    def features(self, p, others):
        """A row for each mode, and the physical guess of the error's growth, in m/s."""
        track, heading, known = p.track, p.headings[0, 0], p.track.age > 0
        velocities = (p.paths - p.place) / LEADS / heading
        speed, early, overall = velocities[0, 0].real, velocities[:, 2], velocities[:, -1]
        lags, mean = known * (track.means / heading - speed), p.probabilities @ overall
        pull, weight, crowding = self.neighbours(p, others, heading)
        vectors = [*lags, p.velocity / heading - speed, pull, 0.1 * speed]
        vectors += [overall - speed, mean - overall]
        slip = p.yaw - np.angle(heading)
        turning = math.sin(slip) * math.cos(slip), track.yaw_rate
        columns = [
            *(np.imag(vector) / 0.2 for vector in vectors),
            *(each * speed / 0.4 for each in turning),
            *(np.real(vector) / 0.2 for vector in vectors),
            *(abs(lags) / 0.1 - 1),
            *(1, speed - 1, 1 / (speed + 0.25) - 1),
            *near_exp(-track.age / np.array([0.3, 2])),
            *(track.jitter / 0.1 - 1),
            track.top_speed / 0.5 - 1,
            *(self.walks, 0, 0, 0, 0),  # and a bicycle, an unknown class, no path, no yaw
            *(weight / 0.5, crowding),
            math.sqrt(p.probabilities @ abs(overall - mean) ** 2) / 0.1,
            *(HORIZON / 2 - 1.5, 3 * LEADS[0] / HORIZON - 0.5, known * (DT / 0.2 - 1)),
            3 * np.sqrt(p.probabilities / p.probabilities[0]) - 3,
            *abs(np.array([overall - overall[0], overall.imag, early.imag, overall - early]) / 0.2),
        ]
        rows = np.empty((len(overall), len(columns)))
        for i, column in enumerate(columns):
            rows[:, i] = column
        return rows, 0.03 + 0.15 * compressed(speed) + 0.3 * abs(lags).mean()

    def shape(self, issued):
        for p in issued:
            p.features, guess = self.features(p, [other for other in issued if other is not p])
            _, outputs = forward(self.weights, compressed(p.features))
            shifts, length, width = in_metres(outputs, BASIS, guess * LEADS)
            exact = p.track.exact and all(p.track.exact)
            farthest = 0 if exact else self.top_speed / 2 * LEADS
            p.centres = p.paths + p.headings * shifts * np.minimum(farthest / abs(shifts), 1)

            bend = abs((p.headings / p.headings[0, 0]).imag)
            doubt = 1 + 0.4 * (1 - p.probabilities[:, None]) * bend
            size = math.sqrt(p.probabilities @ (length * width).mean(axis=1))
            sigmas = np.stack([length, width], axis=-1) * doubt[..., None] * size**0.55 / size

            last = sigmas[0, -1]
            if p.track.age > 0.5:
                last = last * np.maximum(p.track.size / last, 1) ** near_exp(-DT / 0.5)
            p.track.size, p.sigmas = last, sigmas * last / sigmas[0, -1]
            p.least_score = self.walks * 0.15 * (HORIZON - LEADS[0]) / math.sqrt(last.prod())

    def learn_step(self, p, k, errors, score):
        if k == 0:
            p.track.exact.append(abs(errors + p.centres[:, 0] - p.paths[:, 0]).min() < 0.002)
