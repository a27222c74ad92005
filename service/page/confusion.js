import { empty, html } from "./dom.js";
import { count, counted, interval, own, percent, sum } from "./format.js";

const CLASSES_SHOWN = 10;

export function confusionMatrix(model) {
  const { confusion, labels } = model.figures;
  if (!labels) return empty("No labels yet. Send the true classes to /feedback.");
  const shown = mostConfused(model.classes, confusion);
  const hidden = model.classes.length - shown.length;
  const predicted = [...shown, ...(hidden ? [counted(hidden, "other")] : [])];
  const head = html(
    "tr",
    {},
    html("td", {}),
    predicted.map((name) => html("th", { scope: "col", class: "upright", title: name }, html("span", {}, name))),
    ["Labels", "Ref. recall"].map((title) => html("th", { scope: "col" }, title)),
  );
  return html(
    "table",
    { class: "matrix" },
    hidden > 0 && html("caption", { class: "note" }, `The ${shown.length} classes that are part of most errors.`),
    html("thead", {}, head),
    html("tbody", {}, shown.map((truth) => row(model, truth, shown, predicted))),
  );
}

function mostConfused(classes, confusion) {
  const errors = new Map(classes.map((name) => [name, 0]));
  for (const [truth, answers] of Object.entries(confusion)) {
    for (const [answer, rows] of Object.entries(answers)) {
      if (answer === truth) continue;
      for (const name of [truth, answer]) errors.set(name, errors.get(name) + rows);
    }
  }
  const ranked = classes.toSorted((one, other) => errors.get(other) - errors.get(one));
  const chosen = new Set(ranked.slice(0, CLASSES_SHOWN));
  return classes.filter((name) => chosen.has(name));
}

function row(model, truth, shown, predicted) {
  const answers = own(model.figures.confusion, truth) ?? {};
  const total = sum(Object.values(answers));
  const counts = shown.map((name) => own(answers, name) ?? 0);
  counts.push(total - sum(counts));
  const recall = own(model.figures.classes, truth)?.recall;
  const before = own(model.reference.recall, truth);
  const cells = predicted.map((name, index) => {
    const share = counts[index] / total;
    const right = shown[index] === truth;
    const detail = right && recall ? `; recall ${interval(recall)}` : "";
    return html(
      "td",
      {
        class: `cell ${right ? "right" : "wrong"}`,
        title: `${count(counts[index])} of ${count(total)} ${truth} taken for ${name}${detail}`,
        "--share": share || 0,
      },
      total ? counts[index] > 0 && (100 * share).toFixed(0) : "–",
    );
  });
  return html(
    "tr",
    {},
    html("th", { scope: "row", class: "name", title: truth }, truth),
    cells,
    html("td", { class: "note" }, count(total)),
    html("td", { class: "note" }, before == null ? "–" : percent(before)),
  );
}
