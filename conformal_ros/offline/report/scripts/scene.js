// A scene's tables as predictions. Each is a body at one time, with its modes and what followed.

import { unpack } from "page";

export const [NO_PATH, CAPPED, SETTING_OFF, ROUND_BODY] = [1, 2, 4, 16]; // a row's flags

export const distance = (a, b) => Math.hypot(a.x - b.x, a.y - b.y);

// The predictor's own point, from which the region's centre may be shifted.
export const predicted = (step) => ({ x: step.x - step.shift_x, y: step.y - step.shift_y });

// A point as seen from a pose: x is ahead, and y to the left.
export function seenFrom(pose, point) {
  const [cos, sin] = [Math.cos, Math.sin].map((f) => f((pose.yaw * Math.PI) / 180));
  const [x, y] = [point.x - pose.x, point.y - pose.y];
  return { x: x * cos + y * sin, y: y * cos - x * sin };
}

// Metres from a region's edge to a point, along the line from its centre; below 0 inside.
export function outside(region, point) {
  const { x, y } = seenFrom(region, point);
  const [u, v] = [Math.abs(x) / region.half_length, Math.abs(y) / region.half_width];
  const reach = region.shape ? Math.max(u, v) : Math.hypot(u, v);
  return reach ? Math.hypot(x, y) * (1 - 1 / reach) : -region.half_width;
}

export async function readScene(element) {
  const scene = await unpack(element);
  for (const body of scene.bodies) Object.assign(body, { modes: [], truth: [] });
  for (const step of scene.regions) {
    const { modes, truth } = scene.bodies[step.body];
    modes[step.mode] ??= [];
    modes[step.mode].push(step);
    if (step.true_x !== null) {
      truth.push({ ...step, x: step.true_x, y: step.true_y, step: modes[0].length - 1 });
    }
  }
  scene.bodies.sort((a, b) => a.time - b.time);
  scene.times = [...new Set(scene.bodies.map((body) => body.time))];
  scene.subject = scene.bodies.find((body) => body.subject);
  scene.tracks = Map.groupBy(scene.bodies, (body) => `${body.source} ${body.id}`);
  scene.trackOf = (body) => scene.tracks.get(`${body.source} ${body.id}`);
  return scene;
}

// The rows of each source's latest message, unless that is over a second old.
export function latest(rows, time) {
  const past = rows.filter((each) => each.time <= time && each.time >= time - 1);
  const newest = new Map(past.map((each) => [each.source, each.time]));
  return past.filter((each) => each.time === newest.get(each.source));
}
