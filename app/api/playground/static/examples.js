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
    prompt: "Apollo 11 landed on 20 July 1969. Write that date as YYYY-MM-DD.",
    constraint: "[0-9]{4}-(0[1-9]|1[0-2])-(0[1-9]|[12][0-9]|3[01])",
  },
  {
    name: "Write a query",
    kind: "grammar",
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
    name: "A mistake",
    kind: "json",
    prompt: "Name a city.",
    constraint: `{
  "type": "object",
  "properties": {"city": {"type": "strng"}}
}`,
  },
];
