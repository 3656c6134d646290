import { curveChart, historyChart } from "./charts.js";
import {
  badge, card, feedNote, h, heading, id, money, moment, number, PAGE_ROWS, pager, percent, points, table, tiles,
} from "./parts.js";

const INCOMPLETE = "A record of this user was refused, or their past is still arriving: these figures may be wrong.";

export async function userPage(request, place) {
  const user_id = place.user;
  const [user, history, { decisions }, later] = await Promise.all([
    request("explanation", { user_id }),
    request("score-history", { user_id }),
    request("recent-decisions", { user_id }),
    Number(place.offset) && request("open-transactions", { user_id, offset: place.offset, limit: PAGE_ROWS }),
  ]);
  const clock = user.clock === "today" ? "today" : "the book's own clock";
  const owed = Object.entries({ [user.currency]: user.open_amount, ...user.other_open_amounts });
  const credits = Object.entries({ [user.currency]: user.credit_balance, ...user.other_credit_balances });
  const balance = (label, [code, amount]) => [code === "XXX" ? label : `${label}, ${code}`, number(amount, 2)];
  const scores = [...history.scores.filter(([day]) => day < user.as_of), [user.as_of, user.score]];
  const note = `As of ${user.as_of} (${clock}), by model ${user.model_version}.`;
  return [
    heading(id(user.user_id), note, feedNote(history.feed), user.incomplete && h("p", { role: "alert" }, INCOMPLETE)),
    tiles([
      ["Score", user.score],
      ["Chance of delinquency", percent(user.p_delinquent, 1)],
      ["Status", user.status, user.status],
      ...owed.map((each) => balance("Open", each)),
      ...credits.filter(([, amount]) => Number(amount)).map((each) => balance("Credit balance", each)),
      balance("Recommended limit", [user.currency, user.recommended_limit]),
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
    whatIfCard(request, user),
    openCard(place, later || user),
    decisionsCard(decisions),
  ];
}

function openCard(place, { open_transactions, open_count }) {
  const rows = table(open_transactions, [
    ["Transaction", (each) => id(each.transaction_id)],
    ["Due", (each) => each.due_on],
    ["Amount", (each) => money(each.amount, each.currency), "figure"],
    ["Unpaid", (each) => money(each.unpaid, each.currency), "figure"],
    ["Written off", (each) => money(each.written_off, each.currency), "figure"],
    ["Days past due", (each) => each.days_past_due, "figure"],
    ["Score if repaid now", (each) => each.score_if_repaid, "figure"],
    ["Points", (each) => points(each.points_if_repaid), "figure"],
  ]);
  return card("Open transactions", "The most pressing first.", [rows, pager(place, open_count)], "wide");
}

function whatIfCard(request, { user_id, currency }) {
  const field = (name, label, attributes) => h("label", {}, label, h("input", { name, required: "", ...attributes }));
  const form = h(
    "form",
    {},
    field("amount", "Amount", { type: "number", min: "0.01", step: "0.01" }),
    field("terms", "Terms, days", { type: "number", min: "0", max: "3660", value: "30" }),
    currency !== "XXX" && field("currency", "Currency", { value: currency, pattern: "[A-Za-z]{3}", size: "4" }),
    h("button", {}, "Try"),
  );
  const result = h("div", { "aria-live": "polite" });
  const describe = (said) =>
    table([said], [
      ["Score after", () => said.after.score],
      ["Expected days late", () => number(said.predicted_delay.expected_delay_days, 1)],
      ["Over 30 days late", () => percent(said.predicted_delay.p_late_30, 1)],
      ["Available now", () => money(said.largest_amount.amount, said.currency), "figure"],
    ]);
  form.onsubmit = async (event) => {
    event.preventDefault();
    const { amount, terms, currency } = form.elements;
    const draw = { user_id, amount: amount.value, terms_days: Number(terms.value), currency: currency?.value };
    const problem = (error) => h("p", { role: "alert" }, error.message);
    result.replaceChildren(await request("what-if", {}, draw).then(describe, problem));
  };
  const both = h("div", { "data-own": "what-if" }, form, result);
  return card("What if", "If the user drew this now. Nothing is approved or held.", both, "wide");
}

const decisionsCard = (decisions) =>
  card(
    "Decisions",
    "The last 50, the newest first.",
    table(decisions, [
      ["Decided (UTC)", (each) => moment(each.decided_at)],
      ["Request", (each) => id(each.request_id)],
      ["Amount", (each) => money(each.amount, each.currency), "figure"],
      ["Available", (each) => money(each.available_amount, each.currency), "figure"],
      ["Decision", (each) => badge(each.decision)],
      ["Reasons", (each) => each.reasons.map((reason) => reason.text).join(" "), "prose"],
    ]),
    "wide",
  );
