// Ties the form to the server and to the result cards.

import { API_URL, compile, modelName, streamChat, structuredOutputs } from "./api.js";
import { EXAMPLES } from "./examples.js";
import * as snippets from "./snippets.js";
import * as view from "./view.js";

const { answerCard, grammarCard } = view;
const byId = (id) => document.getElementById(id);
const key = () => byId("key").value.trim();

let model = ""; // the server reads an empty name as its own model
let running = null; // the AbortController of the request in flight
let busyCard = null;

function readRequest() {
  return {
    model,
    messages: [{ role: "user", content: byId("prompt").value }],
    max_tokens: Number(byId("max-tokens").value),
    temperature: Number(byId("temperature").value),
    structured_outputs: structuredOutputs(byId("kind").value, byId("constraint").value),
  };
}

async function run({ generates }) {
  clearResults();
  const { signal } = setRunning(new AbortController());
  const request = readRequest();
  try {
    busyCard = grammarCard;
    busyCard.setVerdict("Compiling…");
    view.showGrammar(await compile(request.structured_outputs, key(), signal));
    if (generates) {
      busyCard = answerCard;
      busyCard.setVerdict("Generating…");
      await generate(request, signal);
    }
  } catch (error) {
    if (!signal.aborted) busyCard.fail(error);
  } finally {
    if (!signal.aborted) setRunning(null);
  }
}

async function generate(request, signal) {
  const began = performance.now();
  // The server holds its headers back until the first token.
  const { headers, events } = await streamChat(request, key(), signal);
  view.showAnswerStart(headers, performance.now() - began);
  let finishReason, usage;
  for await (const event of events) {
    const [choice] = event.choices;
    view.showDelta(choice?.delta ?? {});
    finishReason ??= choice?.finish_reason;
    usage = event.usage ?? usage;
  }
  view.showAnswerEnd(finishReason, usage, performance.now() - began);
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
}

function loadExample() {
  const example = EXAMPLES[byId("example").selectedIndex];
  for (const field of ["kind", "constraint", "prompt"]) byId(field).value = example[field];
  clearResults();
  showSnippet();
}

async function loadModel() {
  try {
    model = byId("model").textContent = await modelName(key());
  } catch (error) {
    const needsKey = error.code === "invalid_api_key";
    byId("model").textContent = needsKey ? "This server needs a valid API key." : error.message;
  }
  showSnippet();
}

function showSnippet() {
  const write = snippets[byId("language").value];
  byId("snippet").textContent = write(API_URL, readRequest(), key() !== "");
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
document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") stop();
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) {
    event.preventDefault();
    byId("request").requestSubmit();
  }
});
document.addEventListener("input", showSnippet);
byId("constraint").addEventListener("input", clearResults);
byId("kind").addEventListener("change", clearResults);
byId("example").addEventListener("change", loadExample);
byId("key").addEventListener("change", loadModel);
byId("compile").addEventListener("click", () => run({ generates: false }));
byId("stop").addEventListener("click", stop);
byId("copy").addEventListener("click", copySnippet);

byId("example").append(...EXAMPLES.map(({ name }) => new Option(name)));
loadExample();
loadModel();
