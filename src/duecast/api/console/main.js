import { bookPage, searchPage, warningsPage } from "./book.js";
import { address, card, h } from "./parts.js";
import { userPage } from "./user.js";

const REFRESH_MS = 3000;
const PROBLEMS = {
  0: "duecast cannot be reached. This page keeps trying.",
  404: "There is no account for this user.",
  410: "This user was erased.",
  503: "One of duecast's servers is not answering. This page keeps trying.",
};
const main = document.querySelector("main");
const banner = document.querySelector("#problem");
const scrolls = new Map(); // by address, for Back
let turn = 0; // so that a slow page cannot replace a newer one
let shown; // the address whose page is on the screen
let refresh;

async function request(path, query = {}, body) {
  const token = sessionStorage.getItem("token");
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  const given = Object.entries(query).filter(([, value]) => value);
  const sending = body && { method: "POST", body: JSON.stringify(body) };
  if (body) headers["Content-Type"] = "application/json";
  const options = { headers, signal: AbortSignal.timeout(20_000), ...sending };
  const response = await fetch(`v1/${path}?${new URLSearchParams(given)}`, options).catch(() => null);
  if (response?.ok) return path.endsWith(".csv") ? response.blob() : response.json();
  const status = response?.status ?? 0;
  const problem = await response?.json().catch(() => null);
  const message = PROBLEMS[status] ?? (status < 500 && problem?.error);
  throw Object.assign(new Error(message || PROBLEMS[503]), { status });
}

function tokenPage() {
  const input = h("input", { type: "password", "aria-label": "Token", autocomplete: "current-password", required: "", pattern: "[ -~]+" });
  const form = h("form", {}, input, h("button", {}, "Sign in"));
  form.onsubmit = (event) => {
    event.preventDefault();
    sessionStorage.setItem("token", input.value);
    show();
  };
  const note = sessionStorage.getItem("token") ? "That token is wrong." : "It stays in this tab.";
  return [card("This server needs its token", note, form, "wide")];
}

function pageFor(place) {
  if (place.user) return userPage(request, place);
  if (place.find) return searchPage(request, place);
  return (place.page === "warnings" ? warningsPage : bookPage)(request, place);
}

// Changes only what differs, which keeps the reader's focus and selection. A form that is in use
// is left alone.
function update(node, fresh) {
  if (node.isEqualNode(fresh) || (node.dataset?.own && node.dataset.own === fresh.dataset?.own)) return;
  const isAlike = node.cloneNode().isEqualNode(fresh.cloneNode());
  if (!isAlike || node.childNodes.length !== fresh.childNodes.length) return node.replaceWith(fresh);
  const children = [...fresh.childNodes];
  [...node.childNodes].forEach((child, index) => update(child, children[index]));
}

function put(page, isRefresh) {
  const focused = document.activeElement?.id;
  const fresh = h("div", { class: "page" }, page);
  if (isRefresh) update(main.firstChild, fresh);
  else main.replaceChildren(fresh);
  if (document.activeElement === document.body && shown !== undefined) {
    const target = document.getElementById(focused) ?? (isRefresh ? null : main);
    target?.focus({ preventScroll: true });
  }
}

async function show() {
  const mine = ++turn;
  const here = location.hash;
  const place = Object.fromEntries(new URLSearchParams(here.slice(1)));
  clearTimeout(refresh);
  let page;
  let failure;
  try {
    page = await pageFor(place);
  } catch (error) {
    failure = error;
  }
  if (mine !== turn) return;
  const isPassing = failure && !(failure.status >= 400 && failure.status < 500);
  banner.textContent = isPassing && shown === here ? `${failure.message} The figures below may be out of date.` : "";
  if (failure?.status === 401) {
    put(tokenPage(), false);
    shown = undefined;
    return;
  }
  if (failure && !banner.textContent) page = [card("Nothing to show", "", h("p", { role: "alert" }, failure.message), "wide")];
  if (page) put(page, shown === here);
  if (shown !== here) {
    const topic = (hash) => ["user", "find", "page"].map((name) => new URLSearchParams(hash?.slice(1)).get(name)).join();
    if (scrolls.has(here) || topic(shown) !== topic(here)) scrollTo(0, scrolls.get(here) ?? 0);
    document.title = place.user ? `${place.user} · duecast` : "duecast";
  }
  shown = here;
  refresh = setTimeout(function again() {
    if (document.hidden) refresh = setTimeout(again, REFRESH_MS);
    else show();
  }, REFRESH_MS);
}

document.querySelector("#find").onsubmit = async (event) => {
  event.preventDefault();
  const text = event.target.elements.user.value;
  const isUser = await request("score", { user_id: text }).then(() => true, (error) => error.status === 410);
  location.hash = address(isUser ? { user: text } : { find: text.trim() || text });
};
history.scrollRestoration = "manual";
addEventListener("hashchange", () => {
  scrolls.set(shown, scrollY);
  show();
});
show();
