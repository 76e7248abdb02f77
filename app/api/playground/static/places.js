// Turning the server's pointers, lines and columns into ranges of a text.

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

// Beside a pointer, an error's line and column count in the string that the pointer leads to.
export function rangeOf({ pointer, line, column }, text) {
  if (!pointer) return line ? rangeAt(line, column, text) : undefined;
  const range = valueRanges(text).get(pointer);
  if (!range || !line || text[range.start] !== '"') return range;
  const literal = text.slice(range.start, range.end);
  const { start } = rangeAt(line, column, JSON.parse(literal));
  const units = [...literal.matchAll(/\\u.{4}|\\.|./gs)].slice(1);
  const { 0: spelling, index } = units[start] ?? units.at(-1);
  return { start: range.start + index, end: range.start + index + spelling.length };
}

function rangeAt(line, column, text) {
  const lines = text.split("\n");
  const before = lines.slice(0, line - 1).reduce((sum, each) => sum + each.length + 1, 0);
  const own = `${lines[line - 1] ?? ""}\n`;
  const [from, to] = column ? [column - 1, column] : [0, -1];
  return { start: before + offsetOf(own, from), end: before + offsetOf(own, to) };
}

// The server counts code points, and JavaScript counts UTF-16 units.
export const offsetOf = (text, codePoints) => [...text].slice(0, codePoints).join("").length;

function stepOf(token) {
  try {
    return JSON.parse(token).replaceAll("~", "~0").replaceAll("/", "~1");
  } catch {
    return token; // the text is not JSON, and the server's error has a line for that
  }
}
