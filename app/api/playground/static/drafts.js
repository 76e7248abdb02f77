// The list of examples, and of what was typed. An edit of an example begins a new draft, so that
// nothing typed is written over. Drafts stay in this browser, and never hold the API key.

import { byId, element } from "./dom.js";
import { BLANK, EXAMPLES } from "./examples.js";

const STORAGE_KEY = "railbed-playground";
const MOST_DRAFTS = 20;

const list = byId("example");
const property = (id) => (byId(id).type === "checkbox" ? "checked" : "value");
const stored = load();
let { drafts } = stored;

export function restore() {
  showList(stored.chosen);
  fillForm();
}

export function fillForm() {
  const values = { ...BLANK, ...[...EXAMPLES, ...drafts][list.selectedIndex] };
  for (const id of Object.keys(BLANK)) byId(id)[property(id)] = values[id];
  save();
}

export function keepEdit() {
  const values = Object.fromEntries(Object.keys(BLANK).map((id) => [id, byId(id)[property(id)]]));
  const others = drafts.filter((_, index) => index !== list.selectedIndex - EXAMPLES.length);
  drafts = [values, ...others].slice(0, MOST_DRAFTS);
  showList(EXAMPLES.length);
  save();
}

function showList(chosen) {
  const summary = ({ constraint }) => constraint.replace(/\s+/g, " ").slice(0, 40);
  const names = [...EXAMPLES.map(({ name }) => name), ...drafts.map((d) => `Yours: ${summary(d)}`)];
  list.replaceChildren(...names.map((name) => element("option", name)));
  list.selectedIndex = chosen < names.length ? chosen : 0;
}

function load() {
  const fresh = { drafts: [], chosen: 0 };
  try {
    return { ...fresh, ...JSON.parse(localStorage.getItem(STORAGE_KEY)) };
  } catch {
    return fresh;
  }
}

function save() {
  try {
    localStorage.setItem(STORAGE_KEY, JSON.stringify({ drafts, chosen: list.selectedIndex }));
  } catch {
    // Storage is full or forbidden. The list still has the drafts until the page is closed.
  }
}
