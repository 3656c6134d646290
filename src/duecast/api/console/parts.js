// Building blocks. Strings only ever become text nodes, so no id can be read as markup.

export const PAGE_ROWS = 20;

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
export const moment = (time) => time.slice(0, 16).replace("T", " ");
export const money = (amount, code, digits = 2) => `${number(amount, digits)}${code === "XXX" ? "" : ` ${code}`}`;
export const id = (text) => h("bdi", {}, text);
export const badge = (name) => h("span", { class: `badge ${name}` }, name);

// All that a page shows is in its address, so that Back and a link return to the same place.
export const address = (place) => `#${new URLSearchParams(Object.entries(place).filter(([, value]) => value))}`;
export const userLink = (user, key = user) => h("a", { href: address({ user }), id: `user-${key}` }, id(user));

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

// Each column is a title, a function from a row to its cell, and optionally a class and a heading.
export function table(rows, columns) {
  if (!rows.length) return h("p", {}, "None.");
  const head = ([title, , style = "", link]) => h("th", { class: `${style} ${link ? "sorts" : ""}`, scope: "col" }, link ?? title);
  const line = (row) =>
    h("tr", {}, columns.map(([title, cell, style = ""]) => h("td", { class: style, "data-title": title }, h("span", {}, cell(row)))));
  return h("table", {}, h("thead", {}, h("tr", {}, columns.map(head))), h("tbody", {}, rows.map(line)));
}

export function pager(place, total) {
  const offset = Number(place.offset) || 0;
  const link = (text, to) => h("a", { href: address({ ...place, offset: to }), id: text }, text);
  return h(
    "nav",
    { "aria-label": "Pages" },
    h("span", {}, offset < total && `${number(offset + 1)} to ${number(Math.min(offset + PAGE_ROWS, total))} of ${number(total)}`),
    offset > 0 && link("Previous", Math.max(Math.min(offset, total) - PAGE_ROWS, 0)),
    offset + PAGE_ROWS < total && link("Next", offset + PAGE_ROWS),
  );
}

// A search box, and a menu for each of `choices`.
export function filters(place, choices, ...more) {
  const option = (name, value) => h("option", { value, ...(place[name] === value && { selected: "" }) }, value.replaceAll("_", " "));
  const menu = ([name, values]) =>
    h("select", { name, id: name, "aria-label": name }, h("option", { value: "" }, `Any ${name}`), values.map((value) => option(name, value)));
  const search = { name: "search", id: "search", type: "search", "aria-label": "Filter by id", placeholder: "Part of an id" };
  const form = h(
    "form",
    { "data-own": "filters" },
    h("input", { ...search, value: place.search ?? "" }),
    Object.entries(choices).map(menu),
    h("button", { id: "filter" }, "Filter"),
    ...more,
  );
  form.onsubmit = (event) => {
    event.preventDefault();
    location.hash = address({ ...place, offset: 0, ...Object.fromEntries(new FormData(form)) });
  };
  return form;
}

const FEED_NOTES = {
  none: "This server reads no published scores or warnings.",
  catching_up: "Still reading the published scores and warnings: newer ones are missing.",
  interrupted: "Kafka cannot be read: newer scores and warnings are missing.",
};
export const feedNote = (feed) => FEED_NOTES[feed] && h("p", { role: "alert" }, FEED_NOTES[feed]);
