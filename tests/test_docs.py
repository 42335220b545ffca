"""Every example in the docstrings, the README and docs/ runs and prints what it shows."""

import doctest
import importlib
import pkgutil
import re
import shlex

import pytest
from places import ROOT

import hdfast
from hdfast.cli import main

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
MODULES = [module.name for module in pkgutil.walk_packages(hdfast.__path__, "hdfast.")]


def examples(page):
    return "\n".join(re.findall(r"```pycon\n(.*?)```", page.read_text(), re.S))


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda p: p.name)
def test_page(page, monkeypatch):
    monkeypatch.chdir(ROOT)
    test = doctest.DocTestParser().get_doctest(examples(page), {}, page.name, str(page), 0)
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    assert doctest.DocTestRunner(optionflags=flags).run(test).failed == 0


def test_docstrings():
    modules = [importlib.import_module(name) for name in MODULES if "__main__" not in name]
    results = [doctest.testmod(module, optionflags=doctest.ELLIPSIS) for module in modules]
    assert sum(result.attempted for result in results) > 20
    assert not any(result.failed for result in results)


def test_the_first_command_of_the_readme(capsys, monkeypatch):
    monkeypatch.chdir(ROOT)
    readme = PAGES[0].read_text()
    assert main(shlex.split(re.search(r"^scripts/hdfast (.*)", readme, re.M)[1])) == 0
    assert capsys.readouterr().out.startswith(re.search(r"```text\n(.*?)\.\.\.", readme, re.S)[1])
