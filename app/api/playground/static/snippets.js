// A request as code to copy. The key is read from the environment, so the code is safe to share.

const KEY_VARIABLE = "RAILBED_API_KEY";

export function curl(apiUrl, request, hasKey) {
  const fields = Object.entries(request).map(([name, value]) => `  "${name}": ${json(value)}`);
  return [
    `curl ${shellWord(`${apiUrl}/chat/completions`)}`,
    ...(hasKey ? [`-H "Authorization: Bearer $${KEY_VARIABLE}"`] : []),
    "-H 'Content-Type: application/json'",
    `-d ${shellWord(`{\n${fields.join(",\n")}\n}`)}`,
  ].join(" \\\n  ");
}

// These fields hold only strings, numbers, lists and objects, which JSON writes as Python does.
export function python(apiUrl, request, hasKey) {
  const key = hasKey ? `os.environ["${KEY_VARIABLE}"]` : '"unused"';
  const [[kind, constraint]] = Object.entries(request.structured_outputs);
  return `${hasKey ? "import os\n\n" : ""}from openai import OpenAI

constraint = ${kind === "choice" ? json(constraint) : pythonText(constraint)}

client = OpenAI(base_url=${json(apiUrl)}, api_key=${key})
answer = client.chat.completions.create(
    model=${json(request.model)},
    messages=${json(request.messages)},
    max_tokens=${json(request.max_tokens)},
    temperature=${json(request.temperature)},
    extra_body={"structured_outputs": {${json(kind)}: constraint}},
)
print(answer.choices[0].message.content)`;
}

const json = (value) => JSON.stringify(value);

const shellWord = (text) => `'${text.replaceAll("'", "'\\''")}'`;

// A raw string reads best, where nothing in the text can end it early or be lost in it.
function pythonText(text) {
  const needsEscapes = /'''|['\\]$|[^\P{C}\n]/u.test(text);
  return needsEscapes ? json(text) : `r'''${text}'''`;
}
