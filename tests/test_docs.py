import re
import shlex
from pathlib import Path

import pytest
import typer

from carecast.cli import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def blocks(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```", (ROOT / page).read_text("utf-8"), re.DOTALL | re.MULTILINE
    )


def commands(group, prefix="carecast"):
    for name, command in group.commands.items():
        yield from (
            commands(command, f"{prefix} {name}") if hasattr(command, "commands") else [f"{prefix} {name}"]
        )


def test_the_readme_and_the_first_examples_of_the_main_job_run(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shell = [*blocks("README.md", "sh"), blocks("docs/workspace.md", "sh")[0]]
    for words in (shlex.split(line, comments=True) for block in shell for line in block.splitlines()):
        if words[0] == "carecast":
            cli(*words[1:], *(["--days", 9, "--phone-share", 0.1] if words[1] == "simulate" else []))
    assert {"tomorrow.png", "backtest.html", "waits.html", "counts.csv"} <= {
        path.name for path in tmp_path.iterdir()
    }
    names = {}
    for block in (*blocks("README.md", "python"), *blocks("docs/counting.md", "python")):
        exec(block, names)
    assert names["forecast"].height == 8 * 24


@pytest.mark.parametrize("command", list(commands(typer.main.get_command(app))))
def test_every_command_is_documented(command):
    assert any(command in page.read_text("utf-8") for page in PAGES)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
