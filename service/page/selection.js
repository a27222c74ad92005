import { empty, html } from "./dom.js";
import { count, counted, interval, percent } from "./format.js";
import { gravest } from "./verdict.js";

const GROUPS_SHOWN = 12;

export function outcomeNote({ positive, threshold, threshold_is_default: isDefault, favourable, selected }) {
  const chosen = positive ? `The positive class, ${positive}, is` : "A class is";
  return [
    `The share of each group's recent predictions that are ${selected}, and its ratio to the highest such share.`,
    !favourable && "The ratios are not judged, as no favourable class is set.",
    threshold && !isDefault && `${chosen} chosen from a score of ${threshold}.`,
    isDefault && `${chosen} taken to be chosen from a score of 0.5, as no threshold is set.`,
  ].filter(Boolean).join(" ");
}

export function selectionRates(model) {
  const { attributes, outcomes } = model.figures;
  if (!Object.keys(attributes).length) return empty("No groups yet.");
  const titles = ["Group", "Predictions", "Selected", "Impact ratio", ...(outcomes.positive ? ["False positives", "False negatives"] : [])];
  const wide = (tag, attributes, text) => html("tr", {}, html(tag, { colspan: titles.length, ...attributes }, text));
  return html(
    "table",
    { class: "rates" },
    html("thead", {}, html("tr", {}, titles.map((title) => html("th", { scope: "col" }, title)))),
    Object.entries(attributes).map(([attribute, figures]) => {
      const groups = leastFavouredFirst(figures);
      const more = groups.length - GROUPS_SHOWN;
      // The last is the most favoured, which the ratios cannot be read without.
      const shown = more > 0 ? [...groups.slice(0, GROUPS_SHOWN - 1), groups.at(-1)] : groups;
      return html(
        "tbody",
        {},
        wide("th", { scope: "rowgroup", class: "name" }, attribute),
        shown.map(([group, own]) => row(model, attribute, group, own, group === figures.most_favoured)),
        more > 0 && wide("td", { class: "note" }, `${counted(more, "more group")} at /status`),
      );
    }),
  );
}

function leastFavouredFirst({ groups, most_favoured: most }) {
  const rank = ([group, { impact_ratio: ratio }]) => (group === most ? 2e9 : (ratio?.upper ?? 1e9));
  return Object.entries(groups).sort((one, other) => rank(one) - rank(other));
}

function row(model, attribute, group, figures, isMostFavoured) {
  const isOwn = (each) => each.alert === "SelectionRateGap" && each.attribute === attribute && each.group === group;
  const ratio = figures.impact_ratio;
  const range = ratio && (isMostFavoured ? "highest" : `${ratio.lower.toFixed(2)}–${ratio.upper.toFixed(2)}`);
  return html(
    "tr",
    { "data-tone": gravest(model.alerts.filter(isOwn)) },
    html("th", { scope: "row", class: "name", title: group }, group),
    html("td", { class: "note" }, count(figures.predictions)),
    rate(figures.selection_rate),
    html("td", {}, ratio ? [ratio.estimate.toFixed(2), " ", html("small", {}, range)] : "–"),
    model.figures.outcomes.positive && [rate(figures.false_positive_rate), rate(figures.false_negative_rate)],
  );
}

const rate = (of) => html("td", {}, of ? [percent(of.estimate, 1), " ", html("small", {}, interval(of))] : "–");
