// Finding what the server's pointers and messages refer to, as a range of a text.

const JSON_TOKEN = /"(?:[^"\\]|\\.)*"|[{}[\],:]|[^\s"{}[\],:]+/g;

// Each value's range by its JSON pointer. JSON.parse keeps no places.
export function valueRanges(text) {
  const ranges = new Map();
  const open = [];
  for (const { 0: token, index: start } of text.matchAll(JSON_TOKEN)) {
    const parent = open.at(-1);
    const end = start + token.length;
    if (token === "}" || token === "]") {
      if (parent) open.pop().range.end = end;
    } else if (token === ",") {
      if (parent) parent.step = parent.isArray ? parent.step + 1 : null;
    } else if (parent?.step === null) {
      parent.step = stepOf(token);
    } else if (token !== ":") {
      const pointer = parent ? `${parent.pointer}/${parent.step}` : "";
      const range = { start, end };
      ranges.set(pointer, range);
      const isArray = token === "[";
      const step = isArray ? 0 : null;
      if (isArray || token === "{") open.push({ pointer, range, isArray, step });
    }
  }
  return ranges;
}

// A message has a pointer, a line and a column, or for a regex a column alone.
export function rangeNamedIn(message, text) {
  const padded = ` ${message} `;
  const names = (pointer) => [": ", " "].some((end) => padded.includes(` ${pointer}${end}`));
  const ranges = [...valueRanges(text)].filter(([pointer]) => pointer && names(pointer));
  if (ranges.length) return ranges.sort(([a], [b]) => b.length - a.length)[0][1];
  const [, line = 1, column] = /(?:line (\d+), )?column (\d+)/.exec(message) ?? [];
  if (!column) return null;
  const lines = text.split("\n");
  const lineStart = lines.slice(0, line - 1).reduce((sum, each) => sum + each.length + 1, 0);
  const start = lineStart + offsetOf(lines[line - 1] ?? "", column - 1);
  return { start, end: start + 1 };
}

// The server counts code points, and JavaScript counts UTF-16 units.
export const offsetOf = (text, codePoints) => [...text].slice(0, codePoints).join("").length;

function stepOf(token) {
  try {
    return JSON.parse(token).replaceAll("~", "~0").replaceAll("/", "~1");
  } catch {
    return token; // the text is not JSON, and the server's message has a line for that
  }
}
