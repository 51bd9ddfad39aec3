// The player's controls: time, zoom, and which prediction is pinned.

import { draw, speeds } from "drawing";
import { figures } from "figures";
import { byId } from "page";
import { latest, predicted, readScene } from "scene";

const [view, slider, button] = ["view", "time", "play"].map(byId);
let scene, pinned, timer, asked;
let camera = { x: 0, y: 0, scale: 1 }; // the middle of the view, and metres for a pixel

function look(changes) {
  camera = { ...camera, ...changes };
  const { x, y, scale } = camera;
  const [width, height] = [view.clientWidth * scale, view.clientHeight * scale];
  view.setAttribute("viewBox", [x - width / 2, -y - height / 2, width, height].join(" "));
  view.style.fontSize = `${13 * scale}px`;
  const bar = [5, 2, 1].map((n) => n * 10 ** Math.floor(Math.log10(120 * scale)));
  const length = bar.find((each) => each <= 120 * scale);
  byId("ruler").textContent = `${Number(length.toPrecision(1))} m`;
  byId("ruler").style.width = `${length / scale}px`;
}

function fit() {
  const points = [pinned, ...pinned.truth, ...pinned.modes.flat().map(predicted)];
  const [xs, ys] = ["x", "y"].map((axis) => points.map((point) => point[axis]));
  const span = (values) => 1.2 * (Math.max(...values) - Math.min(...values)) + 4 * pinned.length;
  const middle = (values) => (Math.max(...values) + Math.min(...values)) / 2;
  const scale = Math.max(span(xs) / view.clientWidth, span(ys) / view.clientHeight, 0.02);
  look({ x: middle(xs), y: middle(ys), scale });
}

function pin(body) {
  pinned = body;
  byId("figures").replaceChildren(...figures(scene, body));
  show(Number(slider.value));
}

function show(index) {
  const time = scene.times[index];
  slider.value = index;
  view.replaceChildren(...draw(scene, time, pinned, byId("others").checked, pin));
  byId("speeds").replaceChildren(...speeds(scene, pinned, time));
  const [lead, [now]] = [time - pinned.time, latest(scene.trackOf(pinned), time)];
  byId("clock").textContent = `${lead < 0 ? "−" : "+"}${Math.abs(lead).toFixed(1)} s`;
  byId("speed").textContent = now ? `${now.speed.toFixed(1)} m/s` : "not seen";
}

function pause() {
  timer = clearTimeout(timer);
  button.textContent = "Play";
}

function play(index) {
  show(index);
  const wait = scene.times[index + 1] - scene.times[index];
  if (!wait) return pause();
  button.textContent = "Pause";
  timer = setTimeout(() => play(index + 1), 1000 * wait);
}

// Shows a scene, or with none the words that say how to get it.
export async function open(element, ...instead) {
  pause();
  asked = element;
  const read = element && (await readScene(element));
  if (asked !== element) return;
  byId("player").hidden = !read;
  byId("figures").replaceChildren(...instead);
  if (!read) return;
  scene = read;
  slider.max = scene.times.length - 1;
  slider.value = scene.times.indexOf(scene.subject.time);
  pin(scene.subject);
  fit();
}

const zoom = (factor) => look({ scale: camera.scale * factor });
button.onclick = () =>
  timer ? pause() : play(slider.value === slider.max ? 0 : Number(slider.value));
slider.oninput = byId("others").oninput = () => {
  pause();
  show(Number(slider.value));
};
byId("closer").onclick = () => zoom(1 / 1.5);
byId("further").onclick = () => zoom(1.5);
byId("fit").onclick = fit;
window.onresize = () => scene && zoom(1);
view.onwheel = (event) => {
  if (!event.ctrlKey) return; // a plain wheel scrolls the page. A pinch sets ctrlKey too
  event.preventDefault();
  zoom(event.deltaY > 0 ? 1.1 : 1 / 1.1);
};
view.onpointermove = ({ buttons, movementX, movementY }) => {
  const { x, y, scale } = camera;
  if (buttons) look({ x: x - movementX * scale, y: y + movementY * scale });
};
