// Building elements, and reading the data in the page. Text goes in as text, never as markup.

export const byId = (id) => document.getElementById(id);

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element[name] = value;
    else element.setAttribute(name, value);
  }
  element.append(...children);
  return element;
}

export const html = (tag, attributes, ...children) =>
  filled(document.createElement(tag), attributes, children);

export const svg = (tag, attributes, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const row = (tag, cells, attributes = {}) =>
  html("tr", attributes, ...cells.map((cell) => html(tag, {}, cell)));

// Enough of a UUID to tell agents apart.
export const shortId = (id) =>
  /^[0-9a-f]{32}$/.test(id) && !/0{8}/.test(id) ? id.slice(0, 8) : id;

// The option that asks for a scene, quoted for a shell.
export const sceneOption = (id, stamp) =>
  html("code", {}, `--scene='${id.replaceAll("'", "'\\''")}@${stamp}'`);

// What `_packed` in misses.py wrote, with each table as a list of rows.
export async function unpack(element) {
  const bytes = Uint8Array.from(atob(element.textContent), (letter) => letter.charCodeAt(0));
  const text = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  const { about, tables } = await new Response(text).json();
  for (const [name, table] of Object.entries(tables)) {
    const columns = Object.entries(table);
    about[name] = columns[0][1].map((_, n) =>
      Object.fromEntries(columns.map(([column, values]) => [column, values[n]])),
    );
  }
  return about;
}
