// The server's routes. Addresses are relative to this file, so any route prefix works.

export const API_URL = new URL("../v1", import.meta.url).href;

export class ServerError extends Error {
  constructor({ message, code, text, pointer, line, column }) {
    super(message);
    Object.assign(this, { code, text, pointer, line, column });
  }
}

export async function modelName(key) {
  const response = await call("models", key);
  return (await response.json()).data[0].id;
}

export async function compile(constraint, key, signal) {
  return (await call("grammars", key, constraint, signal)).json();
}

export async function decide(request, key, signal) {
  return (await call("decisions", key, request, signal)).json();
}

export async function streamChat(request, key, signal) {
  const body = { ...request, stream: true, stream_options: { include_usage: true } };
  const response = await call("chat/completions", key, body, signal);
  return readEvents(response.body);
}

async function call(path, key, body, signal) {
  const response = await fetch(`${API_URL}/${path}`, {
    method: body ? "POST" : "GET",
    headers: { "Content-Type": "application/json", ...(key && { Authorization: `Bearer ${key}` }) },
    body: JSON.stringify(body),
    signal,
  });
  if (!response.ok) throw new ServerError(await errorOf(response));
  return response;
}

async function errorOf(response) {
  const text = await response.text();
  const plain = { message: text, code: `HTTP ${response.status}` };
  try {
    return JSON.parse(text).error ?? plain;
  } catch {
    return plain; // Ray Serve's own refusals, and a gateway's, are not JSON
  }
}

async function* readEvents(body) {
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    const lines = (unfinished + chunk.value).split("\n");
    unfinished = lines.pop();
    for (const line of lines.filter((line) => line.startsWith("data: {"))) {
      const event = JSON.parse(line.slice("data: ".length));
      if (event.error) throw new ServerError(event.error);
      yield event;
    }
  }
}
