import { distributionChart } from "./charts.js";
import {
  address, badge, card, feedNote, filters, h, heading, money, moment, number, PAGE_ROWS, pager, percent, table, tiles, userLink,
} from "./parts.js";

const STATUSES = ["current", "overdue", "default"];
const KINDS = ["past_due", "score_drop", "likely_late", "high_utilization", "unknown_debt", "fraud"];

export async function bookPage(request, place) {
  const [scores, { currencies }, { warnings }] = await Promise.all([
    request("distribution"),
    request("portfolio"),
    request("warnings", { limit: 5 }),
  ]);
  const count = (status) => scores.bands.reduce((sum, band) => sum + (band.users[status] ?? 0), 0);
  const book = currencies.find((each) => each.currency === place.currency) ?? currencies[0];
  const note = scores.as_of ? `As published up to ${scores.as_of}.` : "No scores yet.";
  const choices = currencies.map(({ currency }) =>
    h("a", { href: address({ currency }), id: `in-${currency}`, "aria-current": currency === book.currency }, currency),
  );
  return [
    heading("The portfolio", note, feedNote(scores.feed), choices.length > 1 && h("nav", { "aria-label": "Currency" }, choices)),
    tiles([
      ["Owed", book ? money(book.open_amount, book.currency, 0) : 0],
      ["At risk", book ? money(book.at_risk, book.currency, 0) : 0],
      ["Users", number(STATUSES.reduce((sum, status) => sum + count(status), 0))],
      ["Overdue", number(count("overdue")), "overdue"],
      ["In default", number(count("default")), "default"],
    ]),
    book && (await worklistCard(request, { ...place, currency: book.currency })),
    book && agingCard(book),
    card("Score distribution", "Users by score. Higher is safer.", distributionChart(scores.bands), book ? "" : "wide"),
    card("Newest warnings", h("a", { href: address({ page: "warnings" }) }, "See all"), warningsTable(warnings), "wide"),
  ];
}

function agingCard({ buckets, currency, largest_ten_share }) {
  return card(
    "Aging",
    `Each user's whole balance, by their oldest debt. The ten largest owe ${percent(largest_ten_share)}.`,
    table(buckets, [
      ["Days past due", (each) => each.days_past_due],
      ["Users", (each) => number(each.users), "figure"],
      ["Owed", (each) => money(each.open_amount, currency, 0), "figure"],
      ["At risk", (each) => money(each.at_risk, currency, 0), "figure"],
    ]),
  );
}

async function worklistCard(request, place) {
  const { currency, search, status, reverse, offset, order = "at_risk" } = place;
  const query = { currency, search, status, order, reverse };
  const { debtors, total } = await request("worklist", { ...query, offset, limit: PAGE_ROWS });
  const sortable = (title, key, cell, style) => {
    const isAscending = ["score", "user_id"].includes(key) !== Boolean(reverse);
    const href = address({ ...query, order: key, reverse: key === order && !reverse });
    const link = h("a", { href, id: `by-${key}` }, title, key === order && (isAscending ? " ↑" : " ↓"));
    return [title, cell, style, link];
  };
  const download = h("button", { type: "button", id: "download" }, "Download CSV");
  download.onclick = () =>
    request("worklist.csv", query).then(
      (file) => h("a", { href: URL.createObjectURL(file), download: "worklist.csv" }).click(),
      (error) => (document.querySelector("#problem").textContent = error.message),
    );
  return card(
    "Worklist",
    "At risk is the balance times the user's chance of falling 30 days behind.",
    [
      filters(query, { status: STATUSES }, download),
      table(debtors, [
        sortable("User", "user_id", (each) => userLink(each.user_id)),
        sortable("At risk", "at_risk", (each) => money(each.at_risk, currency), "figure"),
        sortable("Owed", "open_amount", (each) => money(each.open_amount, currency), "figure"),
        sortable("Days past due", "days_past_due", (each) => each.days_past_due, "figure"),
        sortable("Score", "score", (each) => each.score, "figure"),
        ["Status", (each) => [badge(each.status), each.incomplete && badge("incomplete")], "figure"],
      ]),
      pager(place, total),
    ],
    "wide",
  );
}

export async function warningsPage(request, place) {
  const { search, kind, severity, state, offset } = place;
  const found = await request("warnings", { search, kind, severity, state, offset, limit: PAGE_ROWS });
  const choices = { kind: KINDS, severity: ["low", "medium", "high", "critical"], state: ["standing", "cleared"] };
  return [
    heading("Warnings", "The newest first.", feedNote(found.feed)),
    card("Raised", "", [filters(place, choices), warningsTable(found.warnings), pager(place, found.total)], "wide"),
  ];
}

export async function searchPage(request, place) {
  const found = await request("users", { search: place.find, offset: place.offset, limit: PAGE_ROWS });
  const users = table(found.users, [
    ["User", (each) => userLink(each.user_id)],
    ["Score", (each) => each.score, "figure"],
    ["Status", (each) => badge(each.status), "figure"],
  ]);
  return [
    heading("Search", `Ids that contain “${place.find}”.`, feedNote(found.feed)),
    card("Users", "", [users, pager(place, found.total)], "wide"),
  ];
}

const warningsTable = (warnings) =>
  table(warnings, [
    ["Raised (UTC)", (each) => moment(each.raised_at)],
    ["User", (each) => userLink(each.user_id, each.warning_id)],
    ["Severity", (each) => badge(each.cleared_at ? "cleared" : each.severity)],
    ["Warning", (each) => each.message, "prose"],
    ["Score", (each) => each.score, "figure"],
  ]);
