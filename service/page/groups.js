import { empty, html } from "./dom.js";
import { count, interval, percent } from "./format.js";
import { checkName, gravest } from "./verdict.js";

const NOTABLE_UNUSABLE = 0.02;
const SCALES = [0.02, 0.04, 0.1, 0.2, 0.4, 0.6, 0.8];
const FIRM_LABELS = 100;

export function groupErrors(model) {
  const attributes = Object.entries(model.figures.attributes);
  if (!attributes.length) return empty("No groups yet. Send them as X-Groups: site=lobby.");
  const top = topOfScale(attributes.flatMap(([, { groups }]) => Object.values(groups)));
  const ticks = [0, top / 2, top].map((tick) => html("span", {}, percent(tick)));
  const scale = html("div", { class: "axis" }, ticks);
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
          .map(([group, figures]) => row(model, attribute, group, figures, top)),
      ),
    ),
  );
}

// The wide interval of a group with few labels runs off the end, and does not flatten the rest.
function topOfScale(groups) {
  const reach = ({ error }) => (error ? error[error.rows < FIRM_LABELS ? "estimate" : "upper"] : 0);
  const furthest = Math.max(...groups.map(reach));
  return SCALES.find((top) => furthest > 0 && top > furthest) ?? 1;
}

function row(model, attribute, group, figures, top) {
  const { error, labels, unusable, label_warning: warning } = figures;
  const alerts = model.alerts.filter((each) => each.attribute === attribute && each.group === group);
  const remarks = [
    ...new Set(alerts.filter((each) => each.alert !== "InputsUnusable").map(checkName)),
    unusable?.estimate >= NOTABLE_UNUSABLE && `${percent(unusable.estimate)} unusable`,
    warning && "labels in doubt",
  ].filter(Boolean);
  return html(
    "tr",
    { "data-tone": gravest(alerts.filter((each) => each.alert === "GroupErrorGap")) },
    html(
      "th",
      { scope: "row", class: "name", title: group, "data-tone": gravest(alerts) },
      group,
      remarks.length > 0 && html("small", { title: warning }, remarks.join(", ")),
    ),
    error
      ? [
          html("td", {}, whisker(error, model.figures.error, top)),
          html("td", {}, percent(error.estimate), " ", html("small", {}, interval(error))),
        ]
      : html("td", { class: "note name", colspan: 2 }, commonest(figures)),
    html("td", { class: "note" }, count(labels)),
  );
}

// Without labels, only the mix of the group's predictions is known.
function commonest({ classes }) {
  const shares = Object.entries(classes).map(([name, { share }]) => [share?.estimate ?? 0, name]);
  const [share, name] = shares.sort(([one], [other]) => other - one)[0] ?? [];
  return share ? `no labels; top answer ${percent(share)} ${name}` : "no labels";
}

function whisker(rate, everyone, top) {
  const at = (share) => Math.min(1, share / top);
  return html(
    "div",
    { class: "track", "aria-hidden": true },
    html("span", { class: "everyone", "--at": at(everyone.estimate) }),
    html("span", { class: "range", "--at": at(rate.lower), "--to": at(rate.upper) }),
    html("span", { class: "dot", "--at": at(rate.estimate) }),
  );
}
