import { html } from "./dom.js";
import { clock, count, counted, interval, lost, own, percent } from "./format.js";

export function tiles(model) {
  const { figures, reference, labelled_to: labelledTo } = model;
  const { accuracy, worst_recall: worst, label_coverage: coverage } = figures;
  const against = (share) => share != null && `reference ${percent(share)}`;
  const unlabelled = "needs labels";
  const { positive } = figures.outcomes;
  const recalls = () => [
    tile("Balanced accuracy", share(figures.balanced_accuracy), [
      accuracy ? "all classes alike" : unlabelled,
      against(reference.balanced_accuracy),
    ]),
    tile("Worst recall", share(worst?.estimate), [
      worst ? `${figures.worst_class}, ${interval(worst)}` : unlabelled,
      worst && against(own(reference.recall, figures.worst_class)),
    ]),
  ];
  const errorsByKind = () =>
    [
      ["False positives", figures.false_positive_rate, model.classes.find((name) => name !== positive)],
      ["False negatives", figures.false_negative_rate, positive],
    ].map(([name, rate, truth]) =>
      tile(name, share(rate?.estimate), [
        rate ? `${interval(rate)} of ${counted(rate.rows, "label")}` : unlabelled,
        own(reference.recall, truth) != null && against(1 - reference.recall[truth]),
      ]),
    );
  return [
    tile("Predictions", count(model.predictions), [
      model.last_prediction ? `last at ${clock(model.last_prediction)}` : "none yet",
      figures.unusable?.estimate > 0 && `${percent(figures.unusable.estimate, 1)} unusable`,
    ]),
    tile("Labels", count(model.labels), [
      coverage ? `for ${percent(coverage, coverage < 0.1 ? 1 : 0)} of predictions` : "send to /feedback",
      // Labels come late, so the figures beside this may be from before a fault.
      labelledTo && `the latest is for ${clock(labelledTo)}`,
      figures.label_warning && html("span", { "data-tone": "warning" }, figures.label_warning),
    ]),
    tile("Accuracy", share(accuracy?.estimate), [
      accuracy ? `${interval(accuracy)} on ${counted(accuracy.rows, "label")}` : unlabelled,
      against(reference.accuracy),
    ]),
    positive ? errorsByKind() : recalls(),
    tile("Accuracy, estimated", share(model.estimated_accuracy), [
      model.estimated_loss && lost(model.estimated_loss),
      estimateNote(model),
    ]),
  ];
}

function estimateNote({ estimated_accuracy: accuracy, estimated_loss: loss }) {
  if (accuracy != null) return "without labels";
  return loss ? "the reference has no labels" : "no estimate now";
}

const share = (value) => (value == null ? "–" : percent(value));

function tile(name, value, notes) {
  return html(
    "div",
    { class: "card" },
    html("dt", {}, name),
    html("dd", { class: "value" }, value),
    notes.map((note) => note && html("dd", { class: "note" }, note)),
  );
}
