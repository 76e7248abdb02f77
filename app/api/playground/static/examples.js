// The controls that an example or a draft sets, by their ids.
export const BLANK = {
  kind: "json",
  constraint: "",
  prompt: "",
  question: "Which of these fits best?",
  "show-schema": true,
  close: false,
  confidence: false,
};

export const EXAMPLES = [
  {
    name: "Extract a record",
    kind: "json",
    prompt: "Extract the order as JSON: Maria wants 2 large pizzas, with olives and basil.",
    constraint: `{
  "type": "object",
  "properties": {
    "customer": {"type": "string", "maxLength": 40},
    "pizzas": {"type": "integer", "minimum": 1},
    "size": {"enum": ["small", "medium", "large"]},
    "toppings": {
      "type": "array",
      "items": {"type": "string"},
      "maxItems": 2,
      "uniqueItems": true
    }
  },
  "required": ["customer", "pizzas", "size", "toppings"]
}`,
  },
  {
    name: "Write a date",
    kind: "regex",
    "show-schema": false,
    prompt: "Apollo 11 landed on 20 July 1969. Write that date as YYYY-MM-DD.",
    constraint: "[0-9]{4}-(0[1-9]|1[0-2])-(0[1-9]|[12][0-9]|3[01])",
  },
  {
    name: "Write a query",
    kind: "grammar",
    "show-schema": false,
    prompt: "Write SQL for the name of every user whose age is over 30.",
    constraint: `root   ::= "SELECT " column " FROM users WHERE " test ";"
column ::= "name" | "email" | "age"
test   ::= "age " ("<" | "=" | ">") " " [1-9] [0-9]?`,
  },
  {
    name: "Classify a review",
    kind: "choice",
    prompt: "Is this review positive, negative or mixed? The trip was wonderful, I loved it!",
    constraint: "positive\nnegative\nmixed",
  },
  {
    name: "Quote the input",
    kind: "json",
    confidence: true,
    prompt: "Extract the booking as JSON: Zoë Müller would like a table in Zürich on Friday.",
    constraint: `{
  "type": "object",
  "properties": {
    "name": {"type": "string", "x-verbatim": true},
    "city": {"type": "string", "x-verbatim": true},
    "day": {"enum": ["Thursday", "Friday", "Saturday"]}
  },
  "required": ["name", "city", "day"]
}`,
  },
  {
    name: "Route a ticket",
    kind: "decision",
    question: "Which team should answer?",
    prompt: "I was charged twice for my subscription. Please pay me back.",
    constraint: "billing\ndelivery\ntechnical support",
  },
  {
    name: "A mistake",
    kind: "json",
    prompt: "Name a city.",
    constraint: `{
  "type": "object",
  "properties": {"city": {"type": "strng"}}
}`,
  },
];
