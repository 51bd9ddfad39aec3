// One prediction in words and figures: what was offered, and what the agent did.

import { html, row, sceneOption } from "page";
import { CAPPED, distance, NO_PATH, outside, predicted, SETTING_OFF, seenFrom } from "scene";

const STATUSES = ["calibrated", "borrowed or extrapolated, for lack of scores", "the fallback"];
const metres = (value) => `${value.toFixed(Math.abs(value) < 1 ? 2 : 1)} m`;
const bearing = (from, to) => (Math.atan2(to.y - from.y, to.x - from.x) * 180) / Math.PI;

// Speed and turn over the last step of a path that starts at a body.
function ending(body, path) {
  const [before, end] = [{ ...body, t: 0 }, ...path].slice(-2);
  const speed = distance(before, end) / (end.t - before.t);
  const turn = Math.round(((bearing(before, end) - body.yaw + 900) % 360) - 180);
  const side = turn > 0 ? "left" : "right";
  const course = Math.abs(turn) < 10 ? "straight on" : `${Math.abs(turn)}° to the ${side}`;
  return `${speed.toFixed(1)} m/s${speed < 0.5 ? "" : `, ${course}`}`;
}

function outcome(body) {
  if (!body.truth.length) return "It was not seen again.";
  const went = `After ${body.truth.at(-1).t} s it went at ${ending(body, body.truth)}.`;
  const misses = body.truth
    .filter((at) => !at.held)
    .map((at) => {
      const gaps = body.modes.map((steps) => outside(steps[at.step], at));
      const gap = Math.min(...gaps);
      return { at, gap, mode: gaps.indexOf(gap) };
    });
  if (!misses.length) return `${went} It was held at every step at which it was seen.`;
  const { at, gap, mode } = misses.reduce((a, b) => (b.gap > a.gap ? b : a));
  const { x, y } = seenFrom(body.modes[mode][at.step], at);
  return (
    `${went} It was first outside after ${misses[0].at.t} s. After ${at.t} s it was ` +
    `${metres(Math.max(gap, 0))} outside the nearest region, of mode ${mode}: ` +
    `${metres(Math.abs(x))} ${x > 0 ? "ahead of" : "behind"} its centre, and ` +
    `${metres(Math.abs(y))} to the ${y > 0 ? "left" : "right"}.`
  );
}

function modeRow(body, steps, mode) {
  const [end, truth] = [steps.at(-1), body.truth.at(-1)];
  const path = steps.map((step) => ({ ...predicted(step), t: step.t }));
  const setsOff = end.flags & SETTING_OFF;
  return row("td", [
    `${mode}`,
    `${Math.round(end.percent)}%`,
    setsOff ? "our box for setting off" : ending(body, path),
    truth && !setsOff ? metres(distance(path[truth.step], truth)) : "",
    `${end.half_length.toFixed(1)} × ${metres(end.half_width)}`,
  ]);
}

export function figures(scene, body) {
  const stamp = (Number(scene.stamp) + body.time).toFixed(2);
  const title = html("b", {}, `${scene.classes[body.label]} ${body.id}`);
  const speed = `When it was predicted, at ${stamp}, it went at ${body.speed.toFixed(1)} m/s.`;
  if (!body.modes.length) {
    const far = "Only nearer agents have their regions in this scene. For this one's, replay with ";
    const option = sceneOption(body.id, stamp);
    return [title, html("p", {}, `${speed} ${far}`, option)];
  }
  const steps = body.modes.flat();
  const age = body.time - scene.trackOf(body)[0].time;
  const isNew =
    scene.trackOf(body)[0].time > scene.bodies.find((b) => b.source === body.source).time;
  const remarks = [
    isNew && `Its track was about ${age.toFixed(1)} s old.`,
    body.flags & NO_PATH && "The predictor gave it no path.",
    body.truth.some((at) => at.renamed) && "The tracker changed its id meanwhile.",
    steps.some((step) => step.flags & CAPPED) && "Their size was capped by top_speed.",
    `Its group is “${scene.groups[body.group]}”, whose regions were ${STATUSES[steps[0].status]}.`,
  ];
  const head = ["mode", "probability", "the path ends at", "its final error", "last half axes"];
  const rows = body.modes.map((each, mode) => modeRow(body, each, mode));
  return [
    title,
    html("p", {}, `${speed} ${outcome(body)}`),
    html("p", { class: "quiet" }, remarks.filter(Boolean).join(" ")),
    html("table", {}, row("th", head), ...rows),
  ];
}
