"""The manual's examples are run where they can be, and are parsed where they cannot."""

import re
import shlex
import shutil
import tomllib
from pathlib import Path

import pytest
import typer.main

from tilegate.decision.categories import load_categories
from tilegate.decision.policy import Policy
from tilegate_cli.main import app, run

ROOT = Path(__file__).parents[2]
ACTIONS = ("allow", "review", "block")
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def commands(page):
    lines = "\n".join(blocks(page, "(?:sh|bash|console)")).replace("\\\n", " ").splitlines()
    found = (re.match(r"(?:\$ )?(?:\.venv/bin/)?tilegate ([^|>&]*)", line) for line in lines)
    return [shlex.split(match[1], comments=True) for match in found if match]


@pytest.fixture
def with_photos(samples, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("photos").mkdir()
    for name in ("photo.jpg", "photos/rocket.jpg"):
        shutil.copyfile(samples["rocket"], name)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_commands_have_only_options_that_exist(page):
    for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text()):
        assert (page.parent / target).exists(), target
    for words in commands(page):
        command = typer.main.get_command(app)
        while hasattr(command, "commands") and not words[0].startswith("-"):
            command = command.commands[words.pop(0)]
        known = {name for p in command.params for name in (*p.opts, *p.secondary_opts)}
        used = {word.partition("=")[0] for word in words if word.startswith("--")}
        assert used <= known | {"--help"}, command.name


def test_the_examples_of_calling_run(with_photos, starter, mil_server, capsys):
    page = ROOT / "docs/calling.md"
    for program in blocks(page, "python"):
        exec(program.replace("localhost:8001", mil_server), {})
        assert capsys.readouterr().out.startswith("allow" if "Moderator" in program else ACTIONS)
    for words in commands(page):
        assert run([word.replace("localhost:8001", mil_server) for word in words]) in (0, 1)
        assert "photos/rocket.jpg" in capsys.readouterr().out


def test_the_example_policy_and_categories_are_valid(tmp_path):
    file = tmp_path / "example.toml"
    for text in blocks(ROOT / "docs/policy.md", "toml"):
        file.write_text(text)
        assert tomllib.loads(text).items() <= Policy.read(file).model_dump().items()
    for text in blocks(ROOT / "docs/models.md", "toml"):
        file.write_text(text)
        assert [category.name for category in load_categories(file)] == list(tomllib.loads(text))
