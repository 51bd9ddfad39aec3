// The list of misses, which sorts, filters, and opens the player.

import { byId, html, row, sceneOption, shortId, unpack } from "page";
import { open } from "player";

const PAGE = 200; // rows that are drawn at a time
const { misses } = await unpack(byId("miss-data"));
const scenes = [...document.querySelectorAll("script[data-kind]")];
const sceneOf = new Map(scenes.map((scene) => [Number(scene.dataset.miss), scene]).reverse());
const situationsOf = (miss) => miss.situations.split("; ").filter(Boolean);
let [order, shown, chosen] = [{ by: "miss", sign: 1 }, PAGE, null];

function choose(miss, scene = sceneOf.get(miss.miss)) {
  chosen = miss;
  const { id = "", stamp, recording, topic } = miss ?? {};
  const option = sceneOption(id, stamp);
  open(scene, html("p", {}, "This report has no scene of that miss. Replay with ", option, "."));
  byId("chosen").textContent = miss
    ? `The scene of miss ${miss.miss}, on ${topic} in ${recording}`
    : scene.dataset.title;
  list();
}

function missRow(miss) {
  const cells = [
    `${sceneOf.has(miss.miss) ? "▶ " : ""}${miss.miss}`,
    miss.metres_outside.toFixed(2),
    miss.class,
    html("span", { title: miss.id }, shortId(miss.id)),
    miss.bag_seconds.toFixed(1),
    `${miss.predictions}`,
    miss.situations,
  ];
  const onclick = () => choose(miss);
  const onkeydown = (event) => event.key === "Enter" && choose(miss);
  return row("td", cells, {
    class: miss === chosen ? "chosen" : "",
    tabindex: 0,
    onclick,
    onkeydown,
  });
}

function list() {
  const [label, situation, least] = ["class", "situation", "least"].map((id) => byId(id).value);
  const { by, sign } = order;
  const found = misses
    .filter((miss) => !label || miss.class === label)
    .filter((miss) => !situation || situationsOf(miss).includes(situation))
    .filter((miss) => miss.metres_outside >= Number(least))
    .sort((a, b) => sign * ((a[by] > b[by]) - (a[by] < b[by])));
  byId("rows").replaceChildren(...found.slice(0, shown).map(missRow));
  byId("found").textContent = `${found.length} of ${misses.length}`;
  byId("more").hidden = found.length <= shown;
}

const options = (values) => [...new Set(values)].sort().map((value) => html("option", {}, value));
byId("class").append(...options(misses.map((miss) => miss.class)));
byId("situation").append(...options(misses.flatMap(situationsOf)));
byId("filters").oninput = list;
byId("more").onclick = () => {
  shown += 5 * PAGE;
  list();
};
for (const heading of document.querySelectorAll("[data-by]")) {
  heading.onclick = () => {
    const { by, first } = heading.dataset;
    order = { by, sign: order.by === by ? -order.sign : Number(first) };
    list();
  };
}
for (const scene of scenes.filter((each) => each.dataset.kind !== "worst")) {
  const onclick = () => {
    choose(null, scene);
    byId("chosen").scrollIntoView();
  };
  byId("moments").append(html("button", { onclick }, scene.dataset.title));
}
if (misses.length) choose(misses[0]);
else if (scenes.length) choose(null, scenes[0]);
