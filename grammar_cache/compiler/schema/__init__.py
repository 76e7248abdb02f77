"""From a JSON Schema to the shapes that a grammar can hold."""
