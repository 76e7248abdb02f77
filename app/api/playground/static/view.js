// The two result cards.

import { ServerError } from "./api.js";
import { element, marked } from "./dom.js";
import * as editor from "./editor.js";
import { offsetOf, rangeNamedIn, valueRanges } from "./places.js";

class Card {
  constructor(id) {
    this.part = (selector) => document.querySelector(`#${id} ${selector}`);
    this.parts = document.querySelectorAll(`#${id} :is(pre, dl, ul, table, .note, .error)`);
  }

  reset(verdict) {
    for (const part of this.parts) part.replaceChildren();
    this.setVerdict(verdict);
  }

  setVerdict(text, tone = "") {
    this.part(".verdict").textContent = text;
    this.part(".verdict").dataset.tone = tone;
  }

  // Only where the cards stand below the form. Beside it, a scroll would move the buttons.
  bringIntoView() {
    if (matchMedia("(max-width: 56rem)").matches) this.part(".bar").scrollIntoView();
  }

  addFact(name, value) {
    this.part("dl").append(element("div", element("dt", name), element("dd", value)));
  }

  addBar(name, share) {
    const meter = Object.assign(element("meter"), { value: share, ariaLabel: name });
    const cells = [meter, `${(share * 100).toFixed(1)}%`].map((cell) => element("td", cell));
    this.part("table").append(element("tr", element("th", name), ...cells));
  }

  fail(error) {
    const isRefusal = error instanceof ServerError;
    this.setVerdict(error.code === "output_invalid" ? "Invalid" : "Failed", "bad");
    this.part(".error").textContent = isRefusal
      ? `${error.code}: ${error.message}`
      : `The request did not complete: ${error.message}`;
  }
}

export const grammarCard = new Card("grammar");
export const answerCard = new Card("answer");

export function showGrammar(grammar) {
  const { warnings, checked_after: checkedAfter } = grammar;
  if (warnings.length) grammarCard.setVerdict("Compiled, with warnings", "warning");
  else grammarCard.setVerdict("Compiled", "good");
  grammarCard.addFact("Engine", grammar.engine);
  grammarCard.addFact("Form", grammar.form);
  grammarCard.addFact("Cache", grammar.cache);
  grammarCard.addFact("Compile time", duration(grammar.compile_ms));
  grammarCard.addFact("Size", `${(grammar.bytes / 1000).toFixed(1)} kB`);
  const ranges = valueRanges(editor.text());
  for (const { pointer, message } of warnings) {
    const link = ranges.has(pointer) ? [linkTo(ranges.get(pointer), "warning"), " "] : [];
    grammarCard.part("#warnings").append(element("li", ...link, message));
  }
  if (checkedAfter.length || !warnings.length) {
    grammarCard.part(".note").textContent = checkedAfter.length
      ? "The grammar cannot hold these, so the answer is checked for them:"
      : "The grammar holds the whole constraint.";
  }
  for (const { keyword, pointer } of checkedAfter) {
    const place = pointer ? element("code", pointer) : "the root";
    grammarCard.part("#unheld").append(element("li", element("code", keyword), " at ", place));
  }
}

export function showFault(error, { regex }) {
  if (error.code !== "invalid_constraint") return;
  const text = editor.text();
  const range = rangeNamedIn(error.message, regex ?? text);
  if (!range) return;
  // A regex is sent without its slashes and blank lines, and with its flags in front.
  const body = regex?.replace(/^\(\?[ims]+\)/, "");
  const shift = regex ? text.indexOf(body) - (regex.length - body.length) : 0;
  const inEditor = { start: range.start + shift, end: range.end + shift };
  grammarCard.part(".error").append(" ", linkTo(inEditor, "bad"));
  editor.goTo(inEditor);
}

export function showAnswerStart(firstTokenMs) {
  answerCard.addFact("First token", duration(firstTokenMs));
}

export function showDelta({ content, reasoning }) {
  if (reasoning) answerCard.part("#reasoning").append(reasoning);
  if (content) answerCard.part("#output").append(content);
}

// The server sends `stop` only after its final check has passed.
export function showAnswerEnd({ finish_reason: reason, railbed: notes }, usage, totalMs, isWarned) {
  answerCard.addFact("Total", duration(totalMs));
  if (usage) answerCard.addFact("Tokens", usage.completion_tokens);
  if (notes?.repairs) answerCard.addFact("Repairs", notes.repairs);
  if (reason === "length") answerCard.setVerdict("Cut off by max tokens", "warning");
  else if (reason !== "stop") answerCard.setVerdict("Ended early, unchecked", "warning");
  else if (notes?.closed_early) answerCard.setVerdict("Valid, and closed early", "warning");
  else if (isWarned) answerCard.setVerdict("Valid, but see the warnings", "warning");
  else answerCard.setVerdict("Valid", "good");
}

export function showFields(fields, prompt) {
  const spans = [];
  for (const [label, { confidence, span }] of Object.entries(fields)) {
    if (confidence !== undefined) answerCard.addBar(label || "the answer", confidence);
    if (!span) continue;
    spans.push({ label, start: offsetOf(prompt, span.start), end: offsetOf(prompt, span.end) });
  }
  if (spans.length) answerCard.part("#quoted").append(...marked(prompt, spans));
}

// A stream stops short of its last piece when that fails the check, and the error has it all.
export function showInvalidAnswer({ text, pointer }) {
  const range = valueRanges(text).get(pointer) ?? { start: 0, end: text.length };
  answerCard.part("#output").replaceChildren(...marked(text, [range]));
}

export function showDecision({ answers: [{ choice, probabilities }], usage }) {
  answerCard.setVerdict("Decided", "good");
  answerCard.part("#output").append(choice);
  const likeliestFirst = probabilities.toSorted((a, b) => b.probability - a.probability);
  for (const { value, probability } of likeliestFirst) answerCard.addBar(value, probability);
  answerCard.addFact("Tokens read", usage.input_tokens);
}

function linkTo(range, tone) {
  editor.mark(range, tone);
  const link = element("button", `line ${editor.lineOf(range)}`);
  link.addEventListener("click", () => editor.goTo(range));
  return Object.assign(link, { type: "button", className: "link" });
}

function duration(ms) {
  return ms < 1000 ? `${ms.toFixed(ms < 10 ? 1 : 0)} ms` : `${(ms / 1000).toFixed(1)} s`;
}
