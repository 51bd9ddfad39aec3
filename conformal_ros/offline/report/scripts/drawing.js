// A scene from above, as SVG in metres. SVG's y points down, so y and angles are negated.

import { shortId, svg } from "page";
import { distance, latest, predicted, ROUND_BODY, SETTING_OFF } from "scene";

const line = (points, kind) =>
  svg("polyline", { class: kind, points: points.map(({ x, y }) => `${x},${-y}`).join(" ") });

const label = ({ x, y }, text, kind) =>
  svg("text", { class: kind, x, y: -y, dx: "0.4em", dy: "-0.4em" }, text);

function shape({ x, y, yaw }, isBox, rx, ry, attributes) {
  const transform = `translate(${x} ${-y}) rotate(${-yaw})`;
  const size = isBox ? { x: -rx, y: -ry, width: 2 * rx, height: 2 * ry } : { rx, ry };
  return svg(isBox ? "rect" : "ellipse", { transform, ...size, ...attributes });
}

// Its regions and paths. With a `lead`, also their probabilities and where the agent went.
function prediction(body, kind, lead) {
  const group = svg("g", { class: kind, "data-id": body.id });
  const ends = [];
  for (const steps of body.modes) {
    const due = lead > 0 && steps.find((step) => step.t > lead - 0.01);
    const setsOff = steps[0].flags & SETTING_OFF;
    for (const step of steps) {
      const kinds = `region status${step.status} ${setsOff ? "off" : ""} ${step === due ? "due" : ""}`;
      group.append(shape(step, step.shape, step.half_length, step.half_width, { class: kinds }));
    }
    if (setsOff) continue;
    const path = [body, ...steps.map(predicted)];
    group.append(line(path, "path"));
    // Paths that end together share a label.
    const near = ends.find((end) => distance(end, path.at(-1)) < 0.08 * distance(end, body));
    if (near) near.percent += steps[0].percent;
    else ends.push({ ...path.at(-1), percent: steps[0].percent });
  }
  if (lead !== undefined) {
    group.append(...ends.map((end) => label(end, `${Math.round(end.percent)}%`, "path")));
    group.append(line([body, ...body.truth], "truth"), line([body, body], "dot start"));
    group.append(...body.truth.map((at) => line([at, at], `dot ${at.held ? "" : "missed"}`)));
  }
  return group;
}

function plan(scene, poses) {
  const [[length, width], [now]] = [scene.ego, poses];
  const kind = `plan ${now.percent > scene.limit ? "over" : ""}`;
  const body = shape(now, width !== null, length / 2, (width ?? length) / 2, {});
  const text = label(now, `ego: ${now.percent.toFixed(1)}% contact`, "");
  return svg("g", { class: kind }, line(poses, ""), body, text);
}

// `pinned` is the prediction that stays on show while time passes.
export function draw(scene, time, pinned, withOthers, pin) {
  const now = latest(scene.bodies, time);
  const drawn = withOthers ? now.filter((b) => b !== pinned).map((b) => prediction(b, "live")) : [];
  drawn.push(prediction(pinned, "pinned", time - pinned.time));
  for (const body of now) {
    const trail = scene.trackOf(body).filter((earlier) => earlier.time <= time);
    const kind = `body ${body.id === pinned.id ? "chosen" : ""}`;
    const [isBox, { length, width }] = [!(body.flags & ROUND_BODY), body];
    const outline = shape(body, isBox, length / 2, width / 2, { class: kind, "data-id": body.id });
    outline.onclick = () => pin(body);
    outline.append(svg("title", {}, `${scene.classes[body.label]} ${shortId(body.id)}`));
    if (isBox) drawn.push(shape(body, true, length / 2, 0.01, { class: "axis" }));
    drawn.push(line(trail, "trail"), outline);
  }
  const poses = latest(scene.plans, time);
  return poses.length ? [...drawn, plan(scene, poses)] : drawn;
}

// An agent's speed over the scene, in a box of 100 by 10.
export function speeds(scene, body, time) {
  const [track, first, last] = [scene.trackOf(body), scene.times[0], scene.times.at(-1)];
  const top = Math.max(1, ...track.map((each) => each.speed));
  const at = (t, speed) => ({ x: (100 * (t - first)) / (last - first || 1), y: (9 * speed) / top });
  const upright = (t, kind) => line([at(t, 0), at(t, 2 * top)], kind);
  const curve = track.map((each) => at(each.time, each.speed));
  return [upright(body.time, "path"), upright(time, "trail"), line(curve, "truth")];
}
