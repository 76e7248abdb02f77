// The constraint's text area, with line numbers that can be marked.

import { element } from "./dom.js";

const LETTER_WIDTH_EM = 0.6;

const area = document.getElementById("constraint");
const gutter = document.getElementById("lines");

export const text = () => area.value;

export const lineOf = ({ start }) => area.value.slice(0, start).split("\n").length;

export function numberLines() {
  const numbers = area.value.split("\n").map((_, index) => element("div", index + 1));
  gutter.replaceChildren();
  for (const number of numbers) gutter.append(number);
  followScroll();
}

export function mark(range, tone) {
  gutter.children[lineOf(range) - 1].dataset.tone = tone;
}

export function select(range) {
  area.setSelectionRange(range.start, range.end);
  const { lineHeight, fontSize } = getComputedStyle(area);
  const column = area.value.slice(0, range.start).split("\n").at(-1).length;
  area.scrollTop = lineOf(range) * parseFloat(lineHeight) - area.clientHeight / 2;
  area.scrollLeft = column * parseFloat(fontSize) * LETTER_WIDTH_EM - area.clientWidth / 2;
}

export function goTo(range) {
  area.focus({ preventScroll: true });
  area.scrollIntoView({ block: "nearest" });
  select(range);
}

function followScroll() {
  gutter.scrollTop = area.scrollTop;
}

area.addEventListener("scroll", followScroll);
