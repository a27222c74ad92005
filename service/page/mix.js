import { empty, html, svg } from "./dom.js";
import { clock, count, counted, own, percent, points, sum } from "./format.js";

const COLOURS = 8;
const COLUMN_ROWS = 100; // a thinner column shows chance, not the class mix
const LATEST_ROWS = 500;
const PAUSE_SECONDS = 120;

export function classMix(model) {
  const columns = thickened(model.history);
  if (!columns.length) return empty("No prediction has been made yet.");
  const bands = chooseBands(model, columns);
  const start = columns[0].start;
  const span = columns.at(-1).end - start;
  const place = (time) => (time - start) / span;
  const onsets = model.alerts.filter((alert) => alert.time >= start && place(alert.time) <= 1);
  const stack = (shares, from, to, heading) => column(bands, shares, from, to, heading);
  return [
    html(
      "div",
      { class: "chart" },
      plot("The reference's class mix", stack(model.reference.shares, 0, 1, "Reference")),
      html(
        "div",
        { class: "live" },
        plot(
          "The class mix over time",
          columns.map((each) =>
            stack(each.shares, place(each.start), place(each.end), heading(each)),
          ),
        ),
        onsets.toReversed().map((alert) =>
          html("span", {
            class: "onset",
            "data-tone": alert.severity,
            "--at": place(alert.time),
            title: `${alert.alert} turned on at ${clock(alert.time)}`,
          }),
        ),
      ),
      html("div", { class: "axis centred" }, "Reference"),
      html("div", { class: "axis" }, [0, 0.5, 1].map((at) => html("span", {}, clock(start + at * span)))),
    ),
    legend(bands, latest(model.history), model.reference.shares),
  ];
}

const heading = (step) => `${clock(step.start)}, ${counted(step.predictions, "prediction")}`;

// Steps are joined until they hold enough rows, but never across a pause in the traffic.
function thickened(history) {
  const runs = [];
  for (const step of history.toReversed()) {
    const run = runs.at(-1);
    const joins = run && rowsIn(run) < COLUMN_ROWS && run[0].start - step.end < PAUSE_SECONDS;
    if (joins) run.unshift(step);
    else runs.push([step]);
  }
  return runs.toReversed().map(joined);
}

function latest(history) {
  let first = history.length - 1;
  while (first && rowsIn(history.slice(first)) < LATEST_ROWS) first -= 1;
  return joined(history.slice(first));
}

const rowsIn = (steps) => sum(steps.map((step) => step.predictions));

function joined(steps) {
  const predictions = rowsIn(steps);
  const shares = Object.create(null);
  for (const step of steps) {
    for (const [name, share] of Object.entries(step.shares)) {
      shares[name] = (shares[name] ?? 0) + (share * step.predictions) / predictions;
    }
  }
  return { start: steps[0].start, end: steps.at(-1).end, predictions, shares };
}

// A band for each class or, if there are too many, for those with the highest peak shares.
function chooseBands(model, columns) {
  const peak = (name) => Math.max(...columns.map((each) => each.shares[name] ?? 0));
  const ranked = model.classes.map((name) => [peak(name), name]).sort(([a], [b]) => b - a);
  const chosen = new Set(ranked.slice(0, COLOURS).map(([, name]) => name));
  const bands = model.classes
    .filter((name) => chosen.has(name))
    .map((name, index) => ({ name, colour: `var(--class-${index})`, of: (shares) => own(shares, name) ?? 0 }));
  const others = model.classes.length - bands.length;
  const rest = (shares) => Math.max(0, 1 - sum(bands.map((band) => band.of(shares))));
  return others ? [...bands, { name: counted(others, "other"), colour: "var(--rest)", of: rest }] : bands;
}

const plot = (label, columns) =>
  svg("svg", { viewBox: "0 0 1 1", preserveAspectRatio: "none", role: "img", "aria-label": label }, columns);

function column(bands, shares, from, to, heading) {
  const heights = bands.map((band) => band.of(shares));
  const lines = bands.map((band, index) => `${band.name}: ${percent(heights[index])}`);
  return svg(
    "g",
    {},
    svg("title", {}, [heading, ...lines].join("\n")),
    bands.map((band, index) =>
      svg("rect", {
        x: from,
        width: to - from,
        y: sum(heights.slice(0, index)),
        height: heights[index],
        "--colour": band.colour,
      }),
    ),
  );
}

function legend(bands, recent, reference) {
  const titles = ["Class", `Last ${count(recent.predictions)}`, "Reference", "Points"];
  const rows = bands.map((band) => {
    const [now, then] = [band.of(recent.shares), band.of(reference)];
    return html(
      "tr",
      {},
      html("th", { scope: "row", class: "name", title: band.name }, html("i", { "--colour": band.colour }), band.name),
      html("td", {}, percent(now)),
      html("td", { class: "note" }, percent(then)),
      html("td", { class: Math.abs(now - then) < 0.1 ? "note" : "strong" }, points(now - then)),
    );
  });
  const head = html("tr", {}, titles.map((title) => html("th", { scope: "col" }, title)));
  return html("table", { class: "legend" }, html("thead", {}, head), html("tbody", {}, rows));
}
