import { byId, empty, fill, html } from "./dom.js";
import { percent } from "./format.js";
import { ask } from "./server.js";

const SCORES_SHOWN = 7;
const FILES = {
  image: { accept: "image/*,.heic", invitation: "Drop a photo here, or choose one" },
  speech: { accept: "audio/*", invitation: "Drop a clip of speech here, or choose one" },
};

let attempts = 0;

// Under `evenhand monitor` there is no model to try, and the section stays hidden.
export async function offerTrial() {
  const { body: model } = await ask("model");
  if (!model) return;
  byId("trial").hidden = false;
  fill("answers", empty("The answer appears here."));
  if (model.input.kind === "text") offerText(model);
  else offerFile(model);
}

function offerText(model) {
  byId("text-form").hidden = false;
  byId("text-form").addEventListener("submit", (event) => {
    event.preventDefault();
    const body = JSON.stringify({ text: byId("text").value });
    classify(model, new Blob([body], { type: "application/json" }));
  });
}

function offerFile(model) {
  const { accept, invitation } = FILES[model.input.kind];
  const take = async (file) => {
    if (!file) return;
    fill("invitation", `${file.name}. Drop another, or choose one`);
    fill("preview");
    // As plain bytes, so that a file which calls itself JSON is not read as a request.
    const answers = await classify(model, file.slice());
    if (answers && model.input.kind === "image") showPhoto(file, answers);
  };
  byId("drop").hidden = false;
  byId("file").accept = accept;
  fill("invitation", invitation);
  byId("file").addEventListener("change", ({ target }) => {
    take(target.files[0]);
    target.value = "";
  });
  // Anywhere on the page, since a near miss would make the browser leave it for the file.
  addEventListener("dragover", (event) => event.preventDefault());
  addEventListener("drop", (event) => {
    event.preventDefault();
    byId("trial").scrollIntoView({ block: "nearest" });
    take(event.dataTransfer.files[0]);
  });
}

// Shows the predictions and gives them back, unless it was refused or a later input overtook it.
async function classify(model, body) {
  const attempt = ++attempts;
  fill("answers", empty("Asking the model…"));
  const route = model.input.faces ? "predict/faces" : "predict";
  // One subject, so that the monitor does not count one person's tries as independent.
  const headers = { "X-Subject": "status page" };
  const reply = await ask(route, { method: "POST", body, headers, seconds: 120 });
  if (attempt !== attempts) return null;
  if (reply.refusal) {
    const locked = reply.status === 401 || reply.status === 403;
    if (locked) byId("token-form").hidden = false;
    const refusal = locked ? "Predictions need the server's token. Enter it above." : reply.refusal;
    fill("answers", html("p", { class: "empty", "data-tone": "warning" }, refusal));
    return null;
  }
  const answers = reply.body.faces ?? [reply.body];
  const cards = answers.map((each, index) => answer(each, answers.length > 1 && `Face ${index + 1}: `));
  fill("answers", cards.length ? cards : empty("No face was found in this photo."));
  return answers;
}

function answer({ label, confidence, scores, usable }, prefix) {
  const best = Object.entries(scores).sort(([, one], [, other]) => other - one);
  return html(
    "div",
    { class: "answer" },
    html("h3", {}, prefix, label, " ", html("span", { class: "note" }, percent(confidence))),
    !usable && html("p", { "data-tone": "warning" }, "The input is blank, so this is a guess."),
    best.slice(0, SCORES_SHOWN).map(([name, score]) =>
      html(
        "div",
        { class: "score" },
        html("span", { class: "name", title: name }, name),
        html("span", { class: "bar", "--share": score }),
        html("span", { class: "note" }, percent(score)),
      ),
    ),
  );
}

// A format that the browser cannot show, such as HEIC, has its answer and no picture.
function showPhoto(file, answers) {
  const attempt = attempts;
  const photo = html("img", { src: URL.createObjectURL(file), alt: "The photo" });
  photo.addEventListener("load", () => {
    URL.revokeObjectURL(photo.src);
    if (attempt !== attempts) return;
    const { naturalWidth: width, naturalHeight: height } = photo;
    const boxes = answers.map(({ box, label }, index) => {
      if (!box) return null;
      const edges = {
        "--left": box.x / width,
        "--top": box.y / height,
        "--width": box.width / width,
        "--height": box.height / height,
      };
      return html("span", { class: "box", ...edges }, html("b", {}, answers.length > 1 && `${index + 1} `, label));
    });
    fill("preview", html("span", { class: "photo", "--aspect": width / height }, photo, boxes));
  });
}
