// A request as code to copy. The key is read from the environment, so the code is safe to share.

const KEY_VARIABLE = "RAILBED_API_KEY";
const STAND_IN = /(?<=;base64,)\ufdd0(\d+)"/g;

// The code reads each image from its file, at the place of this stand-in for the data.
export const standIn = ({ type }, index) => `data:${type};base64,\ufdd0${index}`;

export function curl(apiUrl, request, hasKey, images) {
  const fields = Object.entries(request).map(([name, value]) => `  "${name}": ${json(value)}`);
  const data = (_, at) => `'"$(base64 < ${shellWord(images[at].name)} | tr -d '\\r\\n')"'"`;
  const body = shellWord(`{\n${fields.join(",\n")}\n}`).replace(STAND_IN, data);
  const command = [
    `curl ${shellWord(`${apiUrl}/${request.questions ? "decisions" : "chat/completions"}`)}`,
    ...(hasKey ? [`-H "Authorization: Bearer $${KEY_VARIABLE}"`] : []),
    "-H 'Content-Type: application/json'",
  ].join(" \\\n  ");
  // An image is too long for a program's argument.
  return images.length ? `printf %s ${body} | ${command} -d @-` : `${command} \\\n  -d ${body}`;
}

export function python(apiUrl, request, hasKey, images) {
  const key = hasKey ? `os.environ["${KEY_VARIABLE}"]` : '"unused"';
  const imports = `${images.length ? "import base64\n" : ""}${hasKey ? "import os\n" : ""}`;
  const file = (at) => `open(${json(images[at].name)}, "rb")`;
  const data = (_, at) => `" + base64.b64encode(${file(at)}.read()).decode()`;
  return `${imports && `${imports}\n`}from openai import OpenAI

client = OpenAI(base_url=${json(apiUrl)}, api_key=${key})
${(request.questions ? pythonDecision(request) : pythonChat(request)).replace(STAND_IN, data)}`;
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
