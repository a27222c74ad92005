import { confusionMatrix } from "./confusion.js";
import { byId, fill, html } from "./dom.js";
import { clock, duration, versionName } from "./format.js";
import { groupErrors } from "./groups.js";
import { classMix } from "./mix.js";
import { outcomeNote, selectionRates } from "./selection.js";
import { ask, hasToken, keepToken, takeTokenFromLink } from "./server.js";
import { tiles } from "./tiles.js";
import { offerTrial } from "./trial.js";
import { showHeadline, showVerdict } from "./verdict.js";

const POLL_MILLISECONDS = 2000;

let picked = null; // null follows the version in use, through a rollout too

async function refresh() {
  const { status, body, refusal } = await ask("status");
  const locked = status === 401 || status === 403;
  if (status === 401) byId("token-form").hidden = false;
  if (body) {
    show(body);
  } else if (locked) {
    const wrong = status === 401 && hasToken();
    showHeadline("locked", wrong ? "That token was refused" : "This page needs a token", [
      status === 401
        ? "The figures are private. Open the link that the server printed, or enter its token."
        : refusal,
    ]);
    byId("figures").hidden = byId("version").hidden = true;
  } else {
    showHeadline("stale", "No word from the server", [refusal, "Any figures below are old."]);
  }
}

function show(status) {
  const names = status.models.map(versionName);
  const model = status.models[names.indexOf(picked)] ?? status.models[0];
  showVerdict(status, model);
  fill("updated", status.updated && `Updated ${clock(status.updated)}`);
  fill(
    "ledger",
    status.lag_seconds >= 1 && `The monitor is ${duration(status.lag_seconds)} behind. `,
    status.horizon_seconds && `Predictions can be labelled for ${duration(status.horizon_seconds)}.`,
  );
  byId("figures").hidden = byId("version").hidden = !model;
  if (!model) return;
  fill("version", names.map((name) => html("option", { value: name }, name)));
  byId("version").value = versionName(model);
  byId("version").disabled = names.length < 2;
  fill("tiles", tiles(model));
  fill("mix", classMix(model));
  const { outcomes } = model.figures;
  byId("selection-card").hidden = !outcomes.selected;
  if (outcomes.selected) {
    fill("outcomes", outcomeNote(outcomes));
    fill("selection", selectionRates(model));
  }
  fill("groups", groupErrors(model));
  fill("confusion", confusionMatrix(model));
}

async function poll() {
  try {
    await refresh();
  } catch (error) {
    showHeadline("stale", "This page cannot show the status", ["Reload it, or read /status."]);
    reportError(error);
  }
  setTimeout(poll, POLL_MILLISECONDS);
}

byId("version").addEventListener("change", ({ target }) => {
  picked = target.selectedIndex ? target.value : null;
  refresh();
});
byId("token-form").addEventListener("submit", (event) => {
  event.preventDefault();
  keepToken(byId("token").value);
  event.target.reset();
  event.target.hidden = true;
  refresh();
});
addEventListener("hashchange", () => {
  takeTokenFromLink();
  byId("token-form").hidden = true;
  refresh();
});
takeTokenFromLink();
poll();
offerTrial();
