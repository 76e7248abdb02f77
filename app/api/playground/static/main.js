// Ties the form to the server and to the result cards.

import { API_URL, compile, decide, modelName, streamChat } from "./api.js";
import { byId } from "./dom.js";
import * as drafts from "./drafts.js";
import * as editor from "./editor.js";
import * as images from "./images.js";
import { hasSlashes, promptOf, readRequest } from "./request.js";
import * as snippets from "./snippets.js";
import * as view from "./view.js";

const { answerCard, grammarCard } = view;
const key = () => byId("key").value.trim();

let model = ""; // the server reads an empty name as its own model
let running = null; // the AbortController of the request in flight
let busyCard = null;

async function run({ generates }) {
  clearResults();
  const { signal } = setRunning(new AbortController());
  const request = readRequest(model, images.attached.map(({ url }) => url));
  try {
    if (request.questions) {
      beBusy(answerCard, "Deciding…");
      view.showDecision(await decide(request, key(), signal));
    } else {
      beBusy(grammarCard, "Compiling…");
      const grammar = await compile(request.structured_outputs, key(), signal);
      view.showGrammar(grammar);
      if (generates) await generate(request, grammar, signal);
    }
    if (!model) loadModel(); // the server was down, or wanted a key, when the page loaded
  } catch (error) {
    if (signal.aborted) return;
    busyCard.fail(error);
    if (busyCard === grammarCard) view.showFault(error, request.structured_outputs);
    else if (error.text) view.showInvalidAnswer(error);
  } finally {
    if (!signal.aborted) setRunning(null);
  }
}

async function generate(request, grammar, signal) {
  beBusy(answerCard, "Generating…");
  const began = performance.now();
  // The server holds its headers back until the first token.
  const events = await streamChat(request, key(), signal);
  view.showAnswerStart(performance.now() - began);
  let finish, usage;
  for await (const event of events) {
    const [choice] = event.choices;
    view.showDelta(choice?.delta ?? {});
    if (choice?.finish_reason) finish = choice;
    usage = event.usage ?? usage;
  }
  view.showAnswerEnd(finish ?? {}, usage, performance.now() - began, grammar.warnings.length > 0);
  view.showFields(finish?.railbed, promptOf(request));
}

function beBusy(card, verdict) {
  busyCard = card;
  card.setVerdict(verdict);
  card.bringIntoView();
}

function setRunning(controller) {
  // A disabled button would drop the keyboard's focus.
  if (!controller && document.activeElement === byId("stop")) byId("generate").focus();
  byId("stop").disabled = !controller;
  running = controller;
  return controller;
}

function stop() {
  if (!running) return;
  running.abort();
  setRunning(null);
  busyCard.setVerdict("Stopped", "warning");
}

// Results never stand beside a constraint other than their own.
function clearResults() {
  stop();
  grammarCard.reset("Not compiled yet");
  answerCard.reset("Not generated yet");
  editor.numberLines();
  document.body.dataset.kind = byId("kind").value;
  // A hidden field that is invalid would block the form without a word, unless it is disabled.
  byId("sampling").disabled = byId("kind").value === "decision";
  byId("slashes").hidden = !(byId("kind").value === "regex" && hasSlashes(editor.text()));
}

async function loadModel() {
  try {
    model = byId("model").textContent = await modelName(key());
  } catch (error) {
    const needsKey = error.code === "invalid_api_key";
    model = "";
    byId("model").textContent = needsKey
      ? "This server needs a valid API key."
      : `The server does not answer: ${error.message}`;
  }
  showSnippet();
}

function showSnippet() {
  const write = snippets[byId("language").value];
  const request = readRequest(model, images.attached.map(snippets.standIn));
  byId("snippet").textContent = write(API_URL, request, key() !== "", images.attached);
  byId("copied").textContent = "";
}

async function copySnippet() {
  try {
    await navigator.clipboard.writeText(byId("snippet").textContent);
    byId("copied").textContent = "Copied";
  } catch {
    // Browsers give the clipboard only to HTTPS and localhost.
    getSelection().selectAllChildren(byId("snippet"));
    byId("copied").textContent = "Selected: press Ctrl+C";
  }
}

byId("request").addEventListener("submit", (event) => {
  event.preventDefault();
  run({ generates: true });
});
byId("request").addEventListener("input", ({ target: { id } }) => {
  drafts.keepInput(id);
  if (["example", "kind", "constraint"].includes(id)) clearResults();
});
document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") stop();
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) {
    event.preventDefault();
    byId("request").requestSubmit();
  }
});
document.addEventListener("input", showSnippet);
byId("key").addEventListener("change", loadModel);
byId("compile").addEventListener("click", () => run({ generates: false }));
byId("stop").addEventListener("click", stop);
byId("copy").addEventListener("click", copySnippet);
images.listen(showSnippet);

drafts.restore();
clearResults();
showSnippet();
loadModel();
