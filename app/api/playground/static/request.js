// The form as a request.

import { byId } from "./dom.js";

const BETWEEN_SLASHES = /^\/(.+)\/([gimsu]*)$/s;

export function readRequest(model, imageUrls) {
  const [kind, text, prompt] = ["kind", "constraint", "prompt"].map((id) => byId(id).value);
  if (kind === "decision") {
    const choices = linesOf(text).map((value) => ({ value }));
    const question = { type: "choice", instructions: byId("question").value, choices };
    const images = imageUrls.map((url) => ({ type: "input_image", image_url: url }));
    const content = [...images, { type: "input_text", text: prompt }];
    return { model, input: images.length ? [{ role: "user", content }] : prompt, questions: [question] };
  }
  const options = {
    show_schema: byId("show-schema").checked,
    ...(byId("close").checked && { on_limit: "close" }),
    ...(byId("confidence").checked && { confidence: true }),
  };
  const images = imageUrls.map((url) => ({ type: "image_url", image_url: { url } }));
  const content = images.length ? [...images, { type: "text", text: prompt }] : prompt;
  return {
    model,
    messages: [{ role: "user", content }],
    max_tokens: Number(byId("max-tokens").value),
    temperature: Number(byId("temperature").value),
    structured_outputs: { [kind]: constraintOf(kind, text) },
    railbed: options,
  };
}

export const promptOf = ({ messages: [{ content }] }) => content.at(-1)?.text ?? content;

export const hasSlashes = (regex) => BETWEEN_SLASHES.test(withoutBlankLines(regex));

// A schema stays text all the way: JSON.parse would reorder numeric keys and round large numbers.
function constraintOf(kind, text) {
  if (kind === "choice") return linesOf(text);
  if (kind !== "regex") return text;
  const [, body = withoutBlankLines(text), flags = ""] =
    BETWEEN_SLASHES.exec(withoutBlankLines(text)) ?? [];
  const inline = flags.replace(/[gu]/g, "");
  return inline ? `(?${inline})${body}` : body;
}

const withoutBlankLines = (text) => text.replace(/^\n+|\n+$/g, "");

const linesOf = (text) => text.split("\n").filter((line) => line !== "");
