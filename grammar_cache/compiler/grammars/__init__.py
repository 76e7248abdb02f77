"""Grammars that the caller wrote, from GBNF or Lark to rules of our own."""
