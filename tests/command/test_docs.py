"""The manual's examples are run where they can be, and are parsed where they cannot."""

import re
import shlex
import shutil
import tomllib
from importlib.util import find_spec
from pathlib import Path

import pytest
import typer.main

from tilegate.decision.categories import load_categories
from tilegate.decision.policy import Policy
from tilegate_cli.main import app, run

ROOT = Path(__file__).parents[2]
ACTIONS = ("allow", "review", "block")
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), ROOT / "model_repository/README.md"])


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def code_lines(page):
    """Each line of every fenced block, and each span between backticks."""
    parts = re.split(r"^```.*\n", page.read_text(), flags=re.MULTILINE)
    lines = "".join(parts[1::2]).replace("\\\n", " ").splitlines()
    return lines + [" ".join(span.split()) for span in re.findall("`([^`]+)`", "".join(parts[::2]))]


def commands(lines):
    """The arguments of each `tilegate` command, with optional parts taken as given."""
    found = (re.search(r"(?:^|^\$ |bin/|-m )tilegate(?:_cli)? ([^|>&]*)", line) for line in lines)
    return [shlex.split(re.sub(r"[][]", "", match[1]), comments=True) for match in found if match]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def check_command(words):
    command = typer.main.get_command(app)
    while hasattr(command, "commands") and words and not words[0].startswith("-"):
        command = command.commands[words.pop(0)]
    context = typer.Context(command)
    _, surplus, _ = command.make_parser(context).parse_args(words)
    assert not surplus, command.name


@pytest.fixture
def with_photos(samples, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("photos").mkdir()
    for name in ("photo.jpg", "photos/rocket.jpg"):
        shutil.copyfile(samples["rocket"], name)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere_and_every_command_parses(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists() and (not anchor or anchor in anchors(target)), (file, anchor)
    lines = code_lines(page)
    for words in commands(lines):
        check_command(words)
    for module, script in re.findall(r"python (?:-m (tilegate\S+)|(\S+\.py))", "\n".join(lines)):
        assert find_spec(module) if module else (ROOT / script).exists(), (module, script)


@pytest.mark.parametrize(
    "line", ["tilegate scan a --reprot b", "tilegate scna", "tilegate serve x"]
)
def test_a_wrong_command_would_be_noticed(line):
    with pytest.raises(Exception, match=r"reprot|scna|serve"):
        check_command(*commands([line]))


def test_the_examples_of_calling_run(with_photos, starter, cats_server, capsys):
    page = ROOT / "docs/calling.md"
    for program in blocks(page, "python"):
        exec(program.replace("localhost:8001", cats_server), {})
        assert capsys.readouterr().out.startswith("allow" if "Moderator" in program else ACTIONS)
    for words in commands("".join(blocks(page, "sh")).splitlines()):
        assert run([word.replace("localhost:8001", cats_server) for word in words]) in (0, 1)
        assert "photos/rocket.jpg" in capsys.readouterr().out


def test_the_example_policy_and_categories_are_valid(tmp_path):
    file = tmp_path / "example.toml"
    for text in [*blocks(ROOT / "docs/policy.md", "toml"), *blocks(ROOT / "README.md", "toml")]:
        file.write_text(text)
        assert tomllib.loads(text).items() <= Policy.read(file).model_dump().items()
    for text in blocks(ROOT / "docs/models.md", "toml"):
        file.write_text(text)
        assert [category.name for category in load_categories(file)] == list(tomllib.loads(text))
