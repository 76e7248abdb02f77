"""Seeded schemas and values over a small alphabet, so that they often meet."""

import itertools

NAMES = ["a", "b", "ab"]
SCALARS = [None, True, False, 0, 1, 2, 3, 6, -1, 1.5, 0.5, "", "a", "b", "ab", "abc", "é", 'a"']
TYPES = ["null", "boolean", "object", "array", "number", "integer", "string"]
PATTERNS = ["^a", "b$", "b", "^[a-c]*$", "^.?$", "^(?!ab)"]


def value(rng, depth=2):
    kind = rng.random() if depth else 1
    if kind < 0.35:
        names = rng.sample([*NAMES, "c"], rng.randint(0, 3))
        return {name: value(rng, depth - 1) for name in names}
    if kind < 0.55:
        return [value(rng, depth - 1) for _ in range(rng.randint(0, 3))]
    return rng.choice(SCALARS)


def in_every_order(data):
    if isinstance(data, dict):
        for names in itertools.permutations(data):
            for values in itertools.product(*(in_every_order(data[name]) for name in names)):
                yield dict(zip(names, values, strict=True))
    elif isinstance(data, list):
        yield from map(list, itertools.product(*map(in_every_order, data)))
    else:
        yield data


def _makers(rng, inner):
    def some(population):
        return rng.sample(population, rng.randint(1, 2))

    def count():
        return rng.randint(0, 3)

    def branches():
        return [inner() for _ in range(rng.randint(2, 3))]

    def one(keyword, make):
        return lambda: {keyword: make()}

    bounds = ["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"]
    return {
        "scalars": [
            *[one("type", lambda: some(TYPES))] * 4,
            one("enum", lambda: [value(rng, 1) for _ in range(4)]),
            one("const", lambda: value(rng, 1)),
            lambda: {rng.choice(bounds): rng.choice([-1, 0, 1, 1.5, 3])},
            one("multipleOf", lambda: rng.choice([2, 3, 0.5])),
            lambda: {rng.choice(["minLength", "maxLength"]): count()},
            one("pattern", lambda: rng.choice(PATTERNS)),
            one("required", lambda: some(NAMES)),
        ],
        "objects": [
            *[one("properties", lambda: {name: inner() for name in some(NAMES)})] * 3,
            one("required", lambda: some(NAMES)),
            one("additionalProperties", lambda: rng.choice([False, inner()])),
            one("patternProperties", lambda: {rng.choice(PATTERNS): inner()}),
            one("propertyNames", lambda: {"pattern": rng.choice(PATTERNS)}),
            lambda: {rng.choice(["minProperties", "maxProperties"]): count()},
        ],
        "arrays": [
            one("items", inner),
            one("prefixItems", lambda: [inner() for _ in range(rng.randint(1, 2))]),
            lambda: {rng.choice(["minItems", "maxItems"]): count()},
            lambda: {"contains": inner(), rng.choice(["minContains", "maxContains"]): count()},
            lambda: {"uniqueItems": True, "items": {"enum": rng.sample(SCALARS, 3)}},
        ],
        "allOf": [one("allOf", branches)],
        "anyOf": [one("anyOf", branches)],
        "oneOf": [one("oneOf", branches)],
        "not": [one("not", inner)],
        "if": [lambda: {"if": inner(), **{k: inner() for k in some(["then", "else"])}}],
        "dependencies": [
            one("dependentRequired", lambda: {rng.choice(NAMES): some(NAMES)}),
            one("dependentSchemas", lambda: {rng.choice(NAMES): inner()}),
        ],
        "unevaluated": [one("unevaluatedProperties", inner), one("unevaluatedItems", inner)],
        "$ref": [
            lambda: {"properties": {rng.choice(NAMES): {"$ref": "#"}}},
            lambda: {"items": {"$ref": "#"}},
        ],
    }


FEATURES = list(_makers(None, None))


def schema(rng, features=FEATURES, depth=2, *, is_root=True):
    """The root always has the first feature."""
    if not is_root and rng.random() < 0.05:
        return rng.random() < 0.7
    makers = _makers(rng, lambda: schema(rng, features, depth - 1, is_root=False))
    groups = [*features, "scalars", "objects"] if depth else ["scalars"]
    chosen = [rng.choice(groups) for _ in range(rng.randint(1, 2))] + features[:1] * is_root
    return {key: held for group in chosen for key, held in rng.choice(makers[group])().items()}
