// The constraint's text area, with line numbers that can be marked.

import { element } from "./dom.js";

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

export function goTo(range) {
  area.focus();
  area.setSelectionRange(range.start, range.end);
  const lineHeight = parseFloat(getComputedStyle(area).lineHeight);
  area.scrollTop = lineOf(range) * lineHeight - area.clientHeight / 2;
}

function followScroll() {
  gutter.scrollTop = area.scrollTop;
}

area.addEventListener("scroll", followScroll);
