// The two result cards.

import { ServerError } from "./api.js";
import { element, linkButton, marked } from "./dom.js";
import * as editor from "./editor.js";
import { offsetOf, rangeOf, valueRanges } from "./places.js";

const OVERRULED = "overruled";

const cardsAreBelowTheForm = () => matchMedia("(max-width: 56rem)").matches;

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

  // Where the cards stand beside the form, a scroll would move its buttons.
  bringIntoView() {
    if (cardsAreBelowTheForm()) this.part(".bar").scrollIntoView();
  }

  addFact(name, value) {
    this.part("dl").append(element("div", element("dt", name), element("dd", value)));
  }

  addRow(heading, share, remark) {
    const cells = [];
    if (share !== undefined) {
      const meter = Object.assign(element("meter"), { value: share });
      meter.ariaLabel = heading.textContent ?? heading;
      cells.push(element("td", meter), element("td", `${(share * 100).toFixed(1)}%`));
    }
    const name = element("th", heading, ...(remark ? [" ", element("em", remark)] : []));
    this.part("table").append(element("tr", name, ...cells));
  }

  fail(error) {
    const isRefusal = error instanceof ServerError;
    this.setVerdict(error.code === "output_invalid" ? "Invalid" : "Failed", "bad");
    this.part(".error").textContent = isRefusal
      ? `${error.code}: ${error.message}`
      : `The request did not complete: ${error.message}`;
    this.bringIntoView();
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
      ? "The grammar cannot enforce these, so the answer is checked for them:"
      : "The grammar enforces the whole constraint.";
  }
  for (const { keyword, pointer } of checkedAfter) {
    const place = pointer ? element("code", pointer) : "the root";
    grammarCard.part("#checked-after").append(element("li", element("code", keyword), " at ", place));
  }
}

export function showFault(error, { regex }) {
  const text = editor.text();
  const range = rangeOf(error, regex ?? text);
  if (!range) return;
  // A regex is sent without its slashes and blank lines, and with its flags in front.
  const body = regex?.replace(/^\(\?[ims]+\)/, "");
  const shift = regex ? text.indexOf(body) - (regex.length - body.length) : 0;
  const inEditor = { start: range.start + shift, end: range.end + shift };
  grammarCard.part(".error").append(" ", linkTo(inEditor, "bad"));
  // The focus would scroll the error away, and open a phone's keyboard over it.
  if (cardsAreBelowTheForm()) editor.select(inEditor);
  else editor.goTo(inEditor);
}

export function showAnswerStart(firstTokenMs) {
  answerCard.addFact("First token", duration(firstTokenMs));
}

export function showDelta({ content, reasoning, tool_calls: calls }) {
  if (reasoning) appendAndFollow(answerCard.part("#reasoning"), reasoning);
  const pieces = [content, ...(calls ?? []).map((call) => call.function?.arguments)];
  for (const piece of pieces.filter(Boolean)) appendAndFollow(answerCard.part("#output"), piece);
}

// A reader who has scrolled up is left there.
function appendAndFollow(pane, text) {
  const isAtEnd = pane.scrollHeight - pane.scrollTop - pane.clientHeight < 2;
  pane.append(text);
  if (isAtEnd) pane.scrollTop = pane.scrollHeight;
}

// The server sends `stop` or `tool_calls` only after its final check has passed.
export function showAnswerEnd({ finish_reason: reason, railbed: notes }, usage, totalMs, isWarned) {
  answerCard.addFact("Total", duration(totalMs));
  if (usage) answerCard.addFact("Tokens", usage.completion_tokens);
  if (notes?.repairs) answerCard.addFact("Repairs", notes.repairs);
  const overruled = fieldsOf(notes).filter((field) => field.overruled).length;
  if (overruled) answerCard.addFact("Overruled values", overruled);
  const isChecked = reason === "stop" || reason === "tool_calls";
  if (reason === "length") answerCard.setVerdict("Cut off by max tokens", "warning");
  else if (!isChecked) answerCard.setVerdict("Ended early, unchecked", "warning");
  else if (notes?.closed_early) answerCard.setVerdict("Valid, and closed early", "warning");
  else if (isWarned) answerCard.setVerdict("Valid, but see the warnings", "warning");
  else answerCard.setVerdict("Valid", overruled ? "warning" : "good");
}

export function showFields(notes, prompt) {
  const fields = fieldsOf(notes);
  const spans = fields.flatMap(({ label, span }) =>
    span ? { label, start: offsetOf(prompt, span.start), end: offsetOf(prompt, span.end) } : [],
  );
  if (spans.length) answerCard.part("#quoted").append(...marked(prompt, spans));
  for (const { label, confidence, span, overruled } of fields) {
    const heading = span ? linkButton(label, () => goToQuote(label)) : label;
    answerCard.addRow(heading, confidence, overruled && OVERRULED);
  }
  if (spans.length) scrollToQuote(spans[0].label);
  if (!fields.some(({ overruled }) => overruled)) return;
  answerCard.part(".note").textContent =
    "The constraint does not allow what the model meant to write, so an overruled value may be wrong.";
  markOverruled(notes.fields ?? {});
}

function fieldsOf(notes) {
  const labelled = (fields, call) =>
    Object.entries(fields ?? {}).map(([pointer, field]) => ({
      label: `${call}${pointer}`.trim() || "the answer",
      ...field,
    }));
  const ofCalls = (notes?.calls ?? []).map(({ fields }, at) => labelled(fields, `call ${at + 1} `));
  return [...labelled(notes?.fields, ""), ...ofCalls.flat()];
}

function markOverruled(fields) {
  const text = answerCard.part("#output").textContent;
  const values = valueRanges(text).set("", { start: 0, end: text.length });
  const ranges = [...values].filter(([pointer]) => fields[pointer]?.overruled);
  const labelled = ranges.map(([, range]) => ({ ...range, label: OVERRULED }));
  if (ranges.length) answerCard.part("#output").replaceChildren(...marked(text, labelled));
}

function goToQuote(label) {
  const marks = scrollToQuote(label);
  for (const mark of answerCard.part("#quoted").children) {
    mark.classList.toggle("chosen", marks.includes(mark));
  }
  answerCard.part("#quoted").scrollIntoView({ block: "nearest" });
}

function scrollToQuote(label) {
  const pane = answerCard.part("#quoted");
  const marks = [...pane.children].filter(({ labels }) => labels.includes(label));
  centre(marks[0], pane);
  return marks;
}

// `scrollIntoView` would move the page as well as the pane.
function centre(mark, pane) {
  pane.scrollTop = mark.offsetTop - pane.clientHeight / 3;
}

// A stream stops short of its last piece when that fails the check, and the error has it all.
export function showInvalidAnswer({ text, pointer }) {
  const range = valueRanges(text).get(pointer) ?? { start: 0, end: text.length };
  answerCard.part("#output").replaceChildren(...marked(text, [range]));
  centre(answerCard.part("#output mark"), answerCard.part("#output"));
}

export function showDecision({ answers: [{ choice, probabilities }], usage }) {
  answerCard.setVerdict("Decided", "good");
  answerCard.part("#output").append(choice);
  const likeliestFirst = probabilities.toSorted((a, b) => b.probability - a.probability);
  for (const { value, probability } of likeliestFirst) answerCard.addRow(value, probability);
  answerCard.addFact("Tokens read", usage.input_tokens);
}

function linkTo(range, tone) {
  editor.mark(range, tone);
  return linkButton(`line ${editor.lineOf(range)}`, () => editor.goTo(range));
}

function duration(ms) {
  return ms < 1000 ? `${ms.toFixed(ms < 10 ? 1 : 0)} ms` : `${(ms / 1000).toFixed(1)} s`;
}
