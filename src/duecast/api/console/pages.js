import { curveChart, distributionChart, historyChart } from "./charts.js";
import {
  badge, card, feedNote, h, heading, id, money, number, percent, points, table, tiles, userAddress,
} from "./parts.js";

export async function bookPage(get) {
  const [book, { warnings }] = await Promise.all([get("distribution"), get("warnings")]);
  const count = (status) => book.bands.reduce((sum, band) => sum + (band.users[status] ?? 0), 0);
  const users = count("current") + count("overdue") + count("default");
  const tile = (name, status) => [name, number(count(status)), status];
  const note = book.as_of ? `Scores as published up to ${book.as_of}.` : "No scores yet.";
  return [
    heading("The book", note, feedNote(book.feed)),
    tiles([
      ["Users", number(users)],
      tile("Current", "current"),
      tile("Overdue", "overdue"),
      tile("In default", "default"),
    ]),
    card("Score distribution", "Users by score. Higher is safer.", distributionChart(book.bands), "wide"),
    card(
      "Newest warnings",
      "",
      table(warnings, [
        ["Raised (UTC)", (each) => each.raised_at.slice(0, 16).replace("T", " ")],
        ["User", (each) => h("a", { href: userAddress(each.user_id) }, id(each.user_id))],
        ["Severity", (each) => badge(each.cleared_at ? "cleared" : each.severity)],
        ["Warning", (each) => each.message, "prose"],
        ["Score", (each) => each.score, "figure"],
      ]),
      "wide",
    ),
  ];
}

export async function userPage(get, user_id) {
  const [user, history] = await Promise.all([
    get("explanation", { user_id }),
    get("score-history", { user_id }),
  ]);
  const clock = user.clock === "today" ? "today" : "the book's own clock";
  const owed = Object.entries({ [user.currency]: user.open_amount, ...user.other_open_amounts });
  const credits = Object.entries({ [user.currency]: user.credit_balance, ...user.other_credit_balances });
  const balance = (label, [code, amount]) => [code === "XXX" ? label : `${label}, ${code}`, number(amount, 2)];
  const scores = [...history.scores.filter(([day]) => day < user.as_of), [user.as_of, user.score]];
  const note = `As of ${user.as_of} (${clock}), by model ${user.model_version}.`;
  return [
    heading(id(user.user_id), note, feedNote(history.feed)),
    tiles([
      ["Score", user.score],
      ["Chance of delinquency", percent(user.p_delinquent, 1)],
      ["Status", user.status, user.status],
      ...owed.map((each) => balance("Open", each)),
      ...credits.filter(([, amount]) => Number(amount)).map((each) => balance("Credit balance", each)),
      ["Days past due", user.days_past_due],
      ["Next one over 30 days late", percent(user.p_late_30, 1)],
    ]),
    card("Score over time", "The last score of each day.", historyChart(scores)),
    card(
      "Delay curve",
      "Days late for a next transaction, by utilization.",
      curveChart(user.delay_curve, user.usual_utilization),
    ),
    card(
      "Reasons",
      "What each costs the score.",
      table(user.reasons, [
        ["Reason", (each) => each.text, "prose"],
        ["Points", (each) => points(-each.points), "figure"],
      ]),
    ),
    card(
      "Transactions that matter most",
      `The score with each, less the score without it. ${user.examined_count} of ` +
        `${number(user.transaction_count)} examined.`,
      table(user.influences.slice(0, 5), [
        ["Transaction", (each) => id(each.transaction_id)],
        ["State", (each) => each.state.replace("_", " ")],
        ["Amount", (each) => money(each.amount, each.currency), "figure"],
        ["Days late", (each) => each.days_late, "figure"],
        ["Points", (each) => points(each.points), "figure"],
      ]),
    ),
    openCard(get, user, user.open_transactions),
  ];
}

function openCard(get, user, rows) {
  const more = rows.length < user.open_count && h("button", {}, "Show more");
  const section = card(
    "Open transactions",
    `${number(rows.length)} of ${number(user.open_count)}, the most pressing first.`,
    [
      table(rows, [
        ["Transaction", (each) => id(each.transaction_id)],
        ["Due", (each) => each.due_on],
        ["Amount", (each) => money(each.amount, each.currency), "figure"],
        ["Unpaid", (each) => money(each.unpaid, each.currency), "figure"],
        ["Written off", (each) => money(each.written_off, each.currency), "figure"],
        ["Days past due", (each) => each.days_past_due, "figure"],
        ["Score if repaid now", (each) => each.score_if_repaid, "figure"],
        ["Points", (each) => points(each.points_if_repaid), "figure"],
      ]),
      more,
    ],
    "wide",
  );
  if (more) {
    more.onclick = () =>
      get("open-transactions", { user_id: user.user_id, offset: rows.length }).then(
        (page) => section.replaceWith(openCard(get, page, [...rows, ...page.open_transactions])),
        (error) => more.before(h("p", { role: "alert" }, error.message)),
      );
  }
  return section;
}
