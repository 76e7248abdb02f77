// The list of examples and drafts. An edit of an example begins a new draft, so that nothing typed
// is written over. Drafts stay in this browser, and never hold the API key.
//
// All tabs share the drafts, in localStorage. Each remembers its own form, in sessionStorage.

import { byId, element } from "./dom.js";
import { BLANK, EXAMPLES } from "./examples.js";

const STORAGE_KEY = "railbed-playground";
const MOST_DRAFTS = 20;
const SAMPLING = ["max-tokens", "temperature"];

const list = byId("example");
const property = (id) => (byId(id).type === "checkbox" ? "checked" : "value");
const valuesOf = (ids) => Object.fromEntries(ids.map((id) => [id, byId(id)[property(id)]]));
const equal = (a, b) => JSON.stringify(a) === JSON.stringify(b);

let drafts = [];
let lastStored = []; // This differs from `drafts` when storage is full or forbidden.
let current;

export function restore() {
  const { drafts: stored = [], chosen, sampling, draft } = { ...load("local"), ...load("session") };
  current = draft ?? [...EXAMPLES, ...stored][chosen] ?? EXAMPLES[0];
  fill(SAMPLING, { ...valuesOf(SAMPLING), ...sampling });
  choose(current);
}

export function keepInput(id) {
  if (id === "example") return choose([...EXAMPLES, ...drafts][list.selectedIndex]);
  takeOtherTabsDrafts();
  if (id in BLANK) {
    const others = drafts.filter((draft) => !equal(draft, current));
    current = valuesOf(Object.keys(BLANK));
    drafts = [current, ...others.filter((draft) => !equal(draft, current))].slice(0, MOST_DRAFTS);
  }
  save();
}

function choose(entry) {
  current = entry;
  fill(Object.keys(BLANK), { ...BLANK, ...entry });
  takeOtherTabsDrafts();
  save();
}

function fill(ids, values) {
  for (const id of ids) byId(id)[property(id)] = values[id];
}

// Another tab may have edited the draft that this one shows. Both versions are then kept.
function takeOtherTabsDrafts() {
  const { drafts: stored = [] } = load("local");
  if (!equal(stored, lastStored)) drafts = lastStored = stored;
  if (![...EXAMPLES, ...drafts].some((each) => equal(each, current))) drafts = [current, ...drafts];
  showList();
}

function showList() {
  const summary = ({ constraint }) => constraint.replace(/\s+/g, " ").slice(0, 40);
  const entries = [...EXAMPLES, ...drafts];
  const names = entries.map((entry) => entry.name ?? `Yours: ${summary(entry)}`);
  list.replaceChildren(...names.map((name) => element("option", name)));
  list.selectedIndex = entries.findIndex((entry) => equal(entry, current));
}

function load(kind) {
  try {
    return JSON.parse(window[`${kind}Storage`].getItem(STORAGE_KEY)) ?? {};
  } catch {
    return {};
  }
}

function save() {
  showList();
  const form = { chosen: list.selectedIndex, sampling: valuesOf(SAMPLING) };
  const draft = current.name ? undefined : current;
  try {
    sessionStorage.setItem(STORAGE_KEY, JSON.stringify({ ...form, draft }));
    localStorage.setItem(STORAGE_KEY, JSON.stringify({ ...form, drafts }));
    lastStored = drafts;
  } catch {
    // Storage is full or forbidden. The list still has the drafts until the page is closed.
  }
}

window.addEventListener("storage", takeOtherTabsDrafts);
