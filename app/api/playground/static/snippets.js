// A request as code to copy. The key is read from the environment, so the code is safe to share.

const KEY_VARIABLE = "RAILBED_API_KEY";

export function curl(apiUrl, request, hasKey) {
  const fields = Object.entries(request).map(([name, value]) => `  "${name}": ${json(value)}`);
  return [
    `curl ${shellWord(`${apiUrl}/${request.questions ? "decisions" : "chat/completions"}`)}`,
    ...(hasKey ? [`-H "Authorization: Bearer $${KEY_VARIABLE}"`] : []),
    "-H 'Content-Type: application/json'",
    `-d ${shellWord(`{\n${fields.join(",\n")}\n}`)}`,
  ].join(" \\\n  ");
}

export function python(apiUrl, request, hasKey) {
  const key = hasKey ? `os.environ["${KEY_VARIABLE}"]` : '"unused"';
  return `${hasKey ? "import os\n\n" : ""}from openai import OpenAI

client = OpenAI(base_url=${json(apiUrl)}, api_key=${key})
${request.questions ? pythonDecision(request) : pythonChat(request)}`;
}

// JSON writes strings, numbers, lists and objects as Python does.
function pythonDecision(request) {
  const fields = Object.entries(request).map(([name, value]) => `    ${name}=${json(value)},\n`);
  return `decision = client.decisions.create(\n${fields.join("")})
print(decision.answers[0].choice)`;
}

function pythonChat({ railbed, ...request }) {
  const [[kind, constraint]] = Object.entries(request.structured_outputs);
  const options = json(railbed).replaceAll("true", "True").replaceAll("false", "False");
  return `constraint = ${kind === "choice" ? json(constraint) : pythonText(constraint)}
answer = client.chat.completions.create(
    model=${json(request.model)},
    messages=${json(request.messages)},
    max_tokens=${json(request.max_tokens)},
    temperature=${json(request.temperature)},
    extra_body={"structured_outputs": {${json(kind)}: constraint}, "railbed": ${options}},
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
