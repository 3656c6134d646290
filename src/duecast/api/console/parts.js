// Building blocks. Strings only ever become text nodes, so no id can be read as markup.

export function build(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.flat().filter((child) => child || child === 0));
  return node;
}

export const h = (tag, attributes, ...children) =>
  build(document.createElement(tag), attributes, children);

export const number = (value, digits = 0) =>
  new Intl.NumberFormat("en", {
    minimumFractionDigits: digits,
    maximumFractionDigits: digits,
  }).format(value);
export const percent = (share, digits = 0) => `${number(100 * share, digits)}%`;
export const money = (amount, code) => `${number(amount, 2)}${code === "XXX" ? "" : ` ${code}`}`;
export const id = (text) => h("bdi", {}, text);
export const badge = (name) => h("span", { class: `badge ${name}` }, name);
export const userAddress = (user) => `#${new URLSearchParams({ user })}`;

export const points = (change) =>
  change
    ? h("span", { class: change > 0 ? "gain" : "loss" }, change > 0 ? `+${change}` : `−${-change}`)
    : "0";

export const heading = (title, note, ...more) =>
  h("div", {}, h("h1", {}, title), h("p", {}, note), ...more);

export const card = (title, note, content, size = "") =>
  h("section", { class: size, "aria-label": title }, h("h2", {}, title), h("p", {}, note), content);

export const tiles = (entries) =>
  h(
    "dl",
    { class: "wide" },
    entries.map(([name, value, style = ""]) =>
      h("div", {}, h("dt", {}, name), h("dd", { class: style }, value)),
    ),
  );

// Each column is a title, a function from a row to its cell, and optionally a class.
export function table(rows, columns) {
  if (!rows.length) return h("p", {}, "None.");
  const line = (tag, cell) =>
    h("tr", {}, columns.map((column) => h(tag, { class: column[2] ?? "" }, cell(column))));
  return h(
    "table",
    {},
    h("thead", {}, line("th", ([title]) => title)),
    h("tbody", {}, rows.map((row) => line("td", ([, cell]) => cell(row)))),
  );
}

const FEED_NOTES = {
  none: "This server reads no published scores or warnings.",
  catching_up: "Still reading the published scores and warnings: newer ones are missing.",
  interrupted: "Kafka cannot be read: newer scores and warnings are missing.",
};
export const feedNote = (feed) => FEED_NOTES[feed] && h("p", { role: "alert" }, FEED_NOTES[feed]);
