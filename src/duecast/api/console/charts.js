import { build, h, number, percent } from "./parts.js";

const DAY = 86_400_000;
const s = (tag, attributes, ...children) =>
  build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const legend = (entries) =>
  h("p", { class: "legend" }, entries.map(([style, name]) => h("span", { class: style }, name)));

// Whole round numbers from 0 to at least `highest`.
function ticksTo(highest) {
  const rough = Math.max(highest / 4, 1);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = [1, 2, 5, 10].find((each) => each * power >= rough) * power;
  return Array.from({ length: Math.max(Math.ceil(highest / step), 1) + 1 }, (_, i) => i * step);
}

// Draws the axes. `marks` gets the functions that place a value, and returns the rest.
function chart({ label, xTicks, xText, yTicks }, marks) {
  const width = 560;
  const [left, right, top, bottom] = [38, width - 16, 12, 172];
  const x = (value) => left + ((value - xTicks[0]) / (xTicks.at(-1) - xTicks[0])) * (right - left);
  const y = (value) => bottom - (value / yTicks.at(-1)) * (bottom - top);
  const anchor = (tick) => (tick === xTicks.at(-1) ? "end" : "middle");
  return s(
    "svg",
    { viewBox: `0 0 ${width} 194`, role: "img", "aria-label": label },
    yTicks.map((tick) => s("line", { x1: left, x2: right, y1: y(tick), y2: y(tick) })),
    yTicks.map((tick) => s("text", { x: left - 7, y: y(tick) + 4, "text-anchor": "end" }, number(tick))),
    xTicks.map((tick) => s("text", { x: x(tick), y: 190, "text-anchor": anchor(tick) }, xText(tick))),
    marks(x, y),
  );
}

export function distributionChart(bands) {
  const statuses = ["current", "overdue", "default"];
  const total = (band) => Object.values(band.users).reduce((sum, users) => sum + users, 0);
  const axes = {
    label: "Users by score",
    xTicks: Array.from({ length: 11 }, (_, index) => 100 * index),
    xText: String,
    yTicks: ticksTo(Math.max(...bands.map(total))),
  };
  const bars = (x, y) =>
    bands.flatMap(({ lowest_score: low, users }) => {
      let below = 0;
      return statuses.filter((status) => users[status]).map((status) => {
        const height = y(0) - y(users[status]);
        below += users[status];
        return s(
          "rect",
          { class: status, x: x(low) + 3, y: y(below), width: x(50) - x(0) - 6, height },
          s("title", {}, `From ${low}: ${number(users[status])} ${status}`),
        );
      });
    });
  return [chart(axes, bars), legend(statuses.map((status) => [status, status]))];
}

export function historyChart(scores) {
  const steps = scores.map(([day, score]) => [Date.parse(day), score]);
  const [last, score] = steps.at(-1);
  const span = Math.max(last - steps[0][0], 4 * DAY);
  const axes = {
    label: "Score by day",
    xTicks: [4, 3, 2, 1, 0].map((back) => last - (span * back) / 4),
    xText: (time) => new Date(time).toISOString().slice(0, 10),
    yTicks: [0, 250, 500, 750, 1000],
  };
  return chart(axes, (x, y) => {
    const start = `M${x(steps[0][0])}`;
    const line = steps.map(([time, value]) => `H${x(time)}V${y(value)}`).join("");
    return [
      s("path", { class: "current area", d: `${start} ${y(0)}${line}V${y(0)}Z` }),
      s("path", { class: "current", d: `${start} ${y(steps[0][1])}${line}` }),
      s("circle", { class: "current", cx: x(last), cy: y(score), r: 3.5 }),
    ];
  });
}

export function curveChart(curve, usual) {
  const series = { expected: "expected_delay_days", median: "median_delay_days" };
  const axes = {
    label: "Days late by utilization",
    xTicks: [0, 0.25, 0.5, 0.75, 1],
    xText: (share) => percent(share),
    yTicks: ticksTo(Math.max(...curve.flatMap((at) => Object.values(series).map((key) => at[key])))),
  };
  const lines = (x, y) => [
    s("line", { class: "mark", x1: x(usual), x2: x(usual), y1: y(0), y2: y(axes.yTicks.at(-1)) }),
    s("text", { x: x(usual), y: 7, "text-anchor": "middle" }, "usual"),
    ...Object.entries(series).map(([style, key]) =>
      s("path", { class: style, d: `M${curve.map((at) => `${x(at.utilization)} ${y(at[key])}`).join("L")}` }),
    ),
  ];
  return [chart(axes, lines), legend([["expected", "mean"], ["median", "median"]])];
}
