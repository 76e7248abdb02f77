// The two result cards. Whatever comes from the server or the user is set as text, never as HTML.

import { ServerError } from "./api.js";

class Card {
  constructor(id) {
    this.part = (selector) => document.querySelector(`#${id} ${selector}`);
    this.parts = document.querySelectorAll(`#${id} :is(pre, dl, ul, .note, .error)`);
  }

  reset(verdict) {
    for (const part of this.parts) part.replaceChildren();
    this.setVerdict(verdict);
  }

  setVerdict(text, tone = "") {
    this.part(".verdict").textContent = text;
    this.part(".verdict").dataset.tone = tone;
  }

  addFact(name, value) {
    this.part("dl").append(element("div", element("dt", name), element("dd", value)));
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
  grammarCard.setVerdict("Compiled", "good");
  grammarCard.addFact("Engine", grammar.engine);
  grammarCard.addFact("Form", grammar.form);
  grammarCard.addFact("Cache", grammar.cache);
  grammarCard.addFact("Compile time", duration(grammar.compile_ms));
  grammarCard.addFact("Size", `${(grammar.bytes / 1000).toFixed(1)} kB`);
  grammarCard.part(".note").textContent = grammar.checked_after.length
    ? "The grammar cannot hold these, so the finished answer is checked for them:"
    : "The grammar holds the whole constraint.";
  for (const { keyword, pointer } of grammar.checked_after) {
    const place = pointer ? element("code", pointer) : "the root";
    grammarCard.part("ul").append(element("li", element("code", keyword), " at ", place));
  }
}

export function showAnswerStart(headers, firstTokenMs) {
  const wait = /grammar;dur=([\d.]+)/.exec(headers.get("Server-Timing"));
  answerCard.addFact("Cache", headers.get("X-Grammar-Cache"));
  if (wait) answerCard.addFact("Grammar wait", duration(Number(wait[1])));
  answerCard.addFact("First token", duration(firstTokenMs));
}

export function showDelta({ content, reasoning }) {
  if (reasoning) answerCard.part("#reasoning").append(reasoning);
  if (content) answerCard.part("#output").append(content);
}

// The server sends `stop` only after its final check has passed.
export function showAnswerEnd(finishReason, usage, totalMs) {
  answerCard.addFact("Total", duration(totalMs));
  if (usage) answerCard.addFact("Tokens", usage.completion_tokens);
  if (finishReason === "stop") answerCard.setVerdict("Valid", "good");
  else if (finishReason === "length") answerCard.setVerdict("Cut off by max tokens", "warning");
  else answerCard.setVerdict("Ended early, unchecked", "warning");
}

function duration(ms) {
  return ms < 1000 ? `${ms.toFixed(ms < 10 ? 1 : 0)} ms` : `${(ms / 1000).toFixed(1)} s`;
}

function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}
