// Whatever comes from the server or the user goes in as text, never as HTML.

export const byId = (id) => document.getElementById(id);

export function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

export function linkButton(text, onClick) {
  const link = Object.assign(element("button", text), { type: "button", className: "link" });
  link.addEventListener("click", onClick);
  return link;
}

// The text, cut wherever a range begins or ends. Ranges may overlap.
export function marked(text, ranges) {
  const edges = new Set([0, text.length, ...ranges.flatMap(({ start, end }) => [start, end])]);
  const cuts = [...edges].sort((a, b) => a - b);
  return cuts.slice(1).map((to, index) => {
    const from = cuts[index];
    const covering = ranges.filter(({ start, end }) => start <= from && to <= end);
    if (!covering.length) return text.slice(from, to);
    const labels = covering.map(({ label }) => label ?? "");
    return Object.assign(element("mark", text.slice(from, to)), { labels, title: labels.join(" ") });
  });
}
