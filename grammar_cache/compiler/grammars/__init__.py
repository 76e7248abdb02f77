"""Reading a caller's GBNF or Lark grammar into the compiler's rules."""
