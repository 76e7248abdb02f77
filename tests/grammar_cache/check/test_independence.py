import subprocess
import sys

# Plain records and JSON plumbing, which read no schema, regex or grammar.
SHARED = {"constraint", "errors", "json_text", "notation", "vocabulary"}

SCRIPT = """
import importlib, pkgutil, sys
import grammar_cache.check as check
for module in pkgutil.iter_modules(check.__path__, "grammar_cache.check."):
    importlib.import_module(module.name)
print(*sys.modules)
"""


def test_the_check_imports_no_reader_of_the_compiler_and_no_engine():
    modules = subprocess.check_output([sys.executable, "-c", SCRIPT], text=True).split()
    ours = {name.split(".")[1] for name in modules if name.startswith("grammar_cache.")}
    assert ours == {"check", *SHARED}
    assert not {"xgrammar", "llguidance"} & set(modules)
