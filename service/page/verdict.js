import { byId, fill, html } from "./dom.js";
import { clock, counted, versionName } from "./format.js";

const CHECKS = {
  PredictionCollapse: "Collapse",
  ModelDegraded: "Degradation",
  GroupDrift: "Group drift",
  OutputDrift: "Output drift",
  ClassMixDrift: "Class mix",
  InputsUnusable: "Inputs",
  MonitoringIncomplete: "Coverage",
  GroupErrorGap: "Group gap",
  SelectionRateGap: "Selection rates",
  AccuracyDropped: "Accuracy",
  ClassRecallLow: "Recall",
};
const ALERT_HEADLINES = {
  PredictionCollapse: "Predictions have collapsed",
  ModelDegraded: "The model may have lost accuracy",
  GroupDrift: "A group may have lost accuracy",
  GroupErrorGap: "The model does worse for a group",
  SelectionRateGap: "A group gets the favourable class too seldom",
  AccuracyDropped: "Labels show that accuracy is too low",
  ClassRecallLow: "Labels show that a class is being missed",
  InputsUnusable: "Too many inputs are unusable",
  MonitoringIncomplete: "Some traffic is not watched",
  OutputDrift: "The outputs have changed",
  ClassMixDrift: "The class mix has moved",
};
const STATE_HEADLINES = {
  ok: "All is well",
  insufficient: "Too little evidence yet",
  stale: "No current verdict",
};
const STATES = { firing: "alert", ok: "ok", insufficient: "too little evidence", stale: "stale" };
const SEVERITIES = ["critical", "warning", "info"];
const ALERTS_SHOWN = 6;

export const checkName = (alert) => CHECKS[alert.alert] ?? alert.alert;

// Unlike the others, this alert has one meaning for all traffic and another for a group.
const isBlindSpot = (alert) => alert.alert === "MonitoringIncomplete";

// The server lists the gravest alert first, and the verdict is that alert's sentence.
function headline({ state, alerts: [first] }) {
  if (state === "stale" || !first) return STATE_HEADLINES[state];
  if (isBlindSpot(first) && first.group) return "A group is silent or frozen";
  return ALERT_HEADLINES[first.alert] ?? first.alert;
}

export const gravest = (alerts) =>
  SEVERITIES.find((severity) => alerts.some((alert) => alert.severity === severity));

export function showHeadline(tone, title, sentences, { alerts = [], checks = [] } = {}) {
  byId("verdict").dataset.tone = document.body.dataset.verdict = tone;
  document.title = `${title} · Evenhand`;
  fill("headline", title);
  fill("sentence", sentences.join(" "));
  fill("alerts", alerts);
  fill("checks", checks);
}

// The verdict is on all versions, whichever one's figures are shown, so no alert is hidden.
export function showVerdict(status, model) {
  const tone = (status.state !== "stale" && gravest(status.alerts)) || status.state;
  const rank = (alert) => SEVERITIES.indexOf(alert.severity) + (alert.group ? 0.5 : 0);
  const repeated = new Set(status.alerts.flatMap((alert) => repeatsOf(alert, status)));
  const alerts = status.alerts.filter((alert) => !repeated.has(alert));
  alerts.sort((one, other) => rank(one) - rank(other));
  const more = alerts.length - ALERTS_SHOWN;
  showHeadline(tone, headline(status), [status.verdict], {
    alerts: [
      alerts.slice(0, ALERTS_SHOWN).map((alert) => alertRow(alert, status)),
      more > 0 && html("li", { class: "note" }, `${more} more are listed at /status.`),
    ],
    checks: model ? Object.keys(CHECKS).map((name) => check(name, model)) : [],
  });
}

const ofVersion = (alert, status) => status.alerts.filter((each) => versionName(each) === versionName(alert));

// An alert on all traffic stands in for the same alert on its groups.
const repeatsOf = (alert, status) =>
  alert.group || isBlindSpot(alert)
    ? []
    : ofVersion(alert, status).filter((each) => each.group && each.alert === alert.alert);

function alertRow(alert, status) {
  const repeats = repeatsOf(alert, status).length;
  // As in Alertmanager, a collapse of the whole version quietens the alerts that it causes.
  const collapse = (each) => each.severity === "critical" && !each.group;
  const explained = !collapse(alert) && !isBlindSpot(alert) && ofVersion(alert, status).some(collapse);
  const facts = [
    status.models.length > 1 && versionName(alert),
    alert.group && `${alert.attribute}=${alert.group}`,
    repeats && `overall and in ${counted(repeats, "group")}`,
    alert.cause !== "unknown" && `cause: ${alert.cause}`,
    alert.onset_time && `since ${clock(alert.onset_time)}`,
    alert.time && `raised ${clock(alert.time)}`,
  ];
  return html(
    "li",
    { "data-tone": alert.severity, title: explained ? alert.message : null },
    html("span", { class: "badge" }, alert.severity),
    html(
      "div",
      {},
      html("strong", {}, alert.alert),
      html("span", { class: "note" }, facts.filter(Boolean).join(" · ")),
      !explained && !status.verdict.includes(alert.message) && html("p", {}, alert.message),
    ),
  );
}

// A check is as bad as its worst group, but ok only if all traffic together is.
function check(name, model) {
  const states = model.states.filter((each) => each.alert === name);
  const { favourable, selected } = model.figures.outcomes;
  const isOff = name === "SelectionRateGap" && !favourable;
  if (isOff && !selected) return null;
  const overall = states.find((each) => !each.group) ?? states.find((each) => each.state === "ok");
  const firing = states.some((each) => each.state === "firing");
  const state = firing ? "firing" : (overall ?? states[0])?.state ?? "insufficient";
  const tone = firing ? gravest(model.alerts.filter((alert) => alert.alert === name)) : state;
  return html(
    "li",
    { "data-tone": tone, title: name },
    html("span", { class: "mark", "aria-hidden": true }),
    html("span", {}, CHECKS[name], " ", html("small", {}, isOff ? "not judged" : STATES[state])),
  );
}
