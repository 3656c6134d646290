import { bookPage, userPage } from "./pages.js";
import { card, h, userAddress } from "./parts.js";

const REFRESH_MS = 5000;
const main = document.querySelector("main");
let turn = 0; // so that a slow page cannot replace a newer one
let refresh;

async function get(path, query = {}) {
  const token = sessionStorage.getItem("token");
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  const response = await fetch(`v1/${path}?${new URLSearchParams(query)}`, { headers });
  if (response.ok) return response.json();
  const problem = await response.json().catch(() => ({ error: response.statusText }));
  throw Object.assign(new Error(problem.error), { status: response.status });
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

async function show() {
  const mine = ++turn;
  const user = new URLSearchParams(location.hash.slice(1)).get("user");
  let page;
  let refreshes = !user;
  clearTimeout(refresh);
  try {
    page = await (user ? userPage(get, user) : bookPage(get));
  } catch (error) {
    const message = h("p", { role: "alert" }, error.message);
    page = error.status === 401 ? tokenPage() : [card("Nothing to show", "", message, "wide")];
    refreshes &&= error.status !== 401;
  }
  if (mine !== turn) return;
  document.title = user ? `${user} · duecast` : "duecast";
  // An unchanged book is left alone, which keeps the reader's focus and selection.
  const fresh = h("main", {}, page);
  if (!(refreshes && fresh.isEqualNode(main))) main.replaceChildren(...fresh.children);
  if (refreshes) refresh = setTimeout(show, REFRESH_MS);
}

document.querySelector("#find").onsubmit = (event) => {
  event.preventDefault();
  location.hash = userAddress(event.target.elements.user.value);
};
addEventListener("hashchange", () => show().then(() => scrollTo(0, 0)));
show();
