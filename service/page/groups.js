import { empty, html } from "./dom.js";
import { count, interval, percent } from "./format.js";
import { checkName, gravest } from "./verdict.js";

const NOTABLE_UNUSABLE = 0.02;

export function groupErrors(model) {
  const attributes = Object.entries(model.figures.attributes);
  if (!attributes.length) return empty("No groups yet. Send them as X-Groups: site=lobby.");
  const scale = html("div", { class: "axis" }, ["0%", "50%", "100%"].map((tick) => html("span", {}, tick)));
  const titles = ["Group", scale, "Errors", "Labels"];
  return html(
    "table",
    { class: "forest" },
    html("thead", {}, html("tr", {}, titles.map((title) => html("th", { scope: "col" }, title)))),
    attributes.map(([attribute, { groups }]) =>
      html(
        "tbody",
        {},
        html("tr", {}, html("th", { scope: "rowgroup", colspan: 4, class: "name" }, attribute)),
        Object.entries(groups)
          .sort(([one], [other]) => one.localeCompare(other, "en", { numeric: true }))
          .map(([group, figures]) => row(model, attribute, group, figures)),
      ),
    ),
  );
}

function row(model, attribute, group, { error, labels, unusable, label_warning: warning }) {
  const alerts = model.alerts.filter((each) => each.attribute === attribute && each.group === group);
  const remarks = [
    ...new Set(alerts.map(checkName)),
    unusable?.estimate >= NOTABLE_UNUSABLE && `${percent(unusable.estimate)} unusable`,
    warning && "labels in doubt",
  ].filter(Boolean);
  return html(
    "tr",
    { "data-tone": gravest(alerts) },
    html(
      "th",
      { scope: "row", class: "name", title: group },
      group,
      remarks.length > 0 && html("small", { title: warning }, remarks.join(", ")),
    ),
    html("td", {}, error ? whisker(error, model.figures.error) : html("span", { class: "note" }, "no labels")),
    html("td", {}, error ? [percent(error.estimate), " ", html("small", {}, interval(error))] : "–"),
    html("td", { class: "note" }, count(labels)),
  );
}

function whisker(rate, everyone) {
  return html(
    "div",
    { class: "track", "aria-hidden": true },
    html("span", { class: "everyone", "--at": everyone.estimate }),
    html("span", { class: "range", "--at": rate.lower, "--to": rate.upper }),
    html("span", { class: "dot", "--at": rate.estimate }),
  );
}
