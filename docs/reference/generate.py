"""Write the reference for commands, settings and routes from the code. Each page keeps what is above its mark."""

import ast
import json
import re
from collections import defaultdict
from importlib import import_module
from itertools import pairwise
from pathlib import Path

import msgspec
import typer
from fastapi.openapi.utils import get_openapi

import carecast
from carecast.cli import app, reading
from carecast.web import app as web
from carecast.web.api.coding import COMPONENTS

HERE = Path(__file__).parent
MARK = "<!-- `make reference` writes the rest from the code. -->\n"

SHARED = ("--workspace", "--output", "--now", "--engine", "--master")
"""Where one of these has its usual help, it is described once."""
EXPLAINED_IN = {
    "../input.md": ["check"],
    "../counting.md": ["count", "simulate"],
    "../forecasting.md": ["forecast", "backtest"],
    "../waits.md": ["waits"],
    "../board.md": ["board"],
    "../performance.md": ["performance"],
    "../beds.md": ["beds"],
    "../staffing.md": ["staff"],
    "../models.md": ["forest"],
    "../workspace.md": ["init", "ingest", "ingests", "undo", "update", "backup", "restore"],
    "tables.md": ["export"],
    "../hospitals.md": ["hospitals"],
    "../ranking.md": ["recommend"],
    "../travel.md": ["travel", "route"],
    "../http.md": ["serve"],
    "../operations.md": ["run"],
    "../console.md": ["keys", "audit", "test-warning"],
    "../privacy.md": ["forget"],
}
SECTIONS = {
    "region": "../workspace.md",
    "counting": "../counting.md",
    "storage": "../counting.md#hour-after-hour",
    "forecasting": "../forecasting.md",
    "waits": "../waits.md",
    "board": "../board.md",
    "beds": "../beds.md",
    "retention": "../privacy.md",
    "ranking": "../ranking.md",
    "travel": "../travel.md",
    "public": "../privacy.md",
    "web": "../http.md",
    "surges": "../console.md",
    "inbox": "../operations.md",
    "feeds": "../operations.md",
    "mllp": "../messages.md",
}
NOT_SECTIONS = {"reading", "inbox folder", "simulation"}


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines)


def code(names):
    return ", ".join(f"`{name}`" for name in names)


def prose(text):
    """A docstring or a help text on one line, without its examples."""
    text = " ".join((text or "").split("\b")[0].split())
    text = re.sub(r"\[default: (.*?)\]", r"Default: \1.", text)
    return re.sub(r"(?<![\w`-])--[a-z][a-z-]*", r"`\g<0>`", text)


def see(page):
    title = (HERE / page).read_text("utf-8").splitlines()[0].removeprefix("# ")
    return f"See [{title}]({page})."


def commands_of(group, prefix=""):
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from commands_of(command, f"{prefix}{name} ")
        else:
            yield prefix + name, command


def spelling(param):
    choices = "|".join(param.type_descriptor.choices or ())
    if param.param_type_name == "argument":
        name = (param.metavar or choices or param.name.upper()).strip("[].") + "..." * (param.nargs == -1)
        return name if param.required else f"[{name}]"
    flags = ", ".join(sorted(param.opts, key=len) + param.secondary_opts)
    return flags if param.is_flag else f"{flags} {param.metavar or choices or 'N'}"


def meaning(param):
    parts = [prose(param.help)]
    if param.param_type_name == "option" and param.required:
        parts.append("Required.")
    elif param.default is not None and not isinstance(param.default, bool):
        parts.append(f"Default: `{param.default}`.")
    if param.envvar:
        parts.append(f"Also set by `{param.envvar}`.")
    return " ".join(filter(None, parts))


def commands():
    found = dict(commands_of(typer.main.get_command(app)))
    takers = defaultdict(list)
    rows = {}
    for name, command in found.items():
        rows[name] = [((f"`{spelling(each)}`", meaning(each)), each) for each in command.params]
        for row, each in rows[name]:
            takers[each.name, *row].append(name)

    def usual(wanted):
        return max((key for key in takers if wanted(key)), key=lambda key: len(takers[key]))

    shared = {usual(lambda key, flag=flag: flag in key[1])[1:]: flag for flag in SHARED}
    reads = [usual(lambda key, name=name: key[0] == name and "--" in key[1]) for name in reading._OPTIONS]
    readers = takers[reads[0]]

    def reading_row(key):
        name, flag, text = key
        others = [each for each in readers if each not in takers[key]]
        scope = f"Only for {code(takers[key])}." if len(others) > len(takers[key]) else ""
        scope = scope or (f"Not for {code(others)}." if others and name != "timezone" else "")
        return flag, "`header=False`" if name == "no_header" else f"`{name}`", f"{text} {scope}".strip()

    yield "## Shared options"
    yield table(["Option", "Meaning"], shared)
    yield "### Reading options"
    yield f"Commands and Python calls that read a table take these. {see('../input.md')}"
    yield table(["Option", "Python keyword", "Meaning"], map(reading_row, reads))

    pages = {name: page for page, names in EXPLAINED_IN.items() for name in names}

    def described(part):
        """A row for each command, then one for each option that no command above it has."""
        first = {}
        for name in part:
            arguments = [spelling(each) for _, each in rows[name] if each.param_type_name == "argument"]
            also = [f"`{shared[row]}`" for row, _ in rows[name] if row in shared]
            also += ["the reading options"] * (name in readers)
            own, borrowed = [], defaultdict(list)
            for row, each in rows[name]:
                if not row[1] or row in shared or (each.name, *row) in reads:
                    continue
                if first.setdefault(row, name) == name:
                    own.append(["", *row])
                elif each.param_type_name == "option":
                    borrowed[first[row]].append(max(each.opts, key=len))
            also += [f"{code(flags)} as for `{other}`" for other, flags in borrowed.items()]
            page = pages.get(name.split()[0])
            title = f"[**`{name}`**]({page})" if page else f"**`{name}`**"
            told = [prose(found[name].help), also and f"It takes {', '.join(also)}."]
            yield [title, code(arguments).replace("`, `", " "), " ".join(filter(None, told))]
            yield from own

    names = list(found)
    kept = [name for name in names[names.index("init") :] if name != "compile"]
    on_files = [name for name in names if name not in kept]
    for heading, part in {"On files": on_files, "On a workspace": kept}.items():
        yield f"## {heading}"
        yield table(["Command", "Takes", "Meaning"], described(part))


def sections():
    """Each class that names a table of the settings file, with its syntax tree."""
    source = Path(carecast.__file__).parent
    for path in source.rglob("*.py"):
        text = path.read_text("utf-8")
        for name in re.findall(r"^class (\w+)\((?:Section|ReadOptions|FolderOptions)\b", text, re.MULTILINE):
            module = import_module(".".join(path.relative_to(source.parent).with_suffix("").parts))
            yield (
                getattr(module, name),
                next(n for n in ast.parse(text).body if getattr(n, "name", "") == name),
            )


def bounds(kind):
    """The numbers or words that a setting may take."""
    kind = getattr(kind, "types", [kind])[0]
    if words := getattr(kind, "values", None):
        return code(map(json.dumps, words))
    least, over, most = (getattr(kind, name, None) for name in ("ge", "gt", "le"))
    if over is not None:
        return f"Over {over:,g}" + (f", up to {most:,g}" if most else "")
    if least is not None:
        return f"{least:,g} to {most:,g}" if most else f"At least {least:,g}"
    return ""


def default(field):
    if field.required:
        return "Required"
    value = field.default_factory() if field.default is msgspec.NODEFAULT else field.default
    return "None" if value is None else f"`{json.dumps(value).removesuffix('.0')}`"


def settings():
    found = {kind.table: (kind, tree) for kind, tree in sections() if kind.table not in NOT_SECTIONS}
    if found.keys() != SECTIONS.keys():
        raise SystemExit(f"SECTIONS must list these, and no others: {', '.join(sorted(found))}.")
    for name, page in SECTIONS.items():
        kind, tree = found[name]
        fields = {field.name: field for field in msgspec.inspect.type_info(kind).fields}
        rows = []
        for node, after in pairwise([*tree.body, None]):
            if isinstance(node, ast.AnnAssign):
                field = fields[node.target.id]
                if not isinstance(after, ast.Expr):
                    raise SystemExit(f"{kind.__name__}.{field.name} needs a docstring.")
                rows.append([f"`{field.name}`", default(field), bounds(field.type), prose(after.value.value)])
        yield f"## [[{name}]]({page})"
        if about := prose(ast.get_docstring(tree)):
            yield about
        yield table(["Setting", "Default", "Range", "Meaning"], rows)


def takes(operation):
    needed = {
        each["name"]: each["required"] for each in operation.get("parameters", ()) if each["in"] == "query"
    }
    body = operation.get("requestBody", {}).get("content", {})
    if reference := body.get("application/json", {}).get("schema", {}).get("$ref"):
        schema = COMPONENTS[reference.rsplit("/", 1)[1]]
        needed |= {name: name in schema["required"] for name in schema["properties"]}
    required = ["A file as the body"] * bool(body and not reference) + [code(filter(needed.get, needed))]
    return ", ".join(filter(None, required)), code(name for name in needed if not needed[name])


def routes():
    served = [route for router in web.routers(None) for route in router.routes]
    rows = [
        [f"`{method.upper()} {path}`", prose(operation["description"]), *takes(operation)]
        for path, operations in get_openapi(title="carecast", version="1", routes=served)["paths"].items()
        for method, operation in operations.items()
    ]
    yield table(["Route", "What it does", "Needs", "Also takes"], rows)


def pages():
    """Each page's path, and what it should hold."""
    for write in (commands, settings, routes):
        path = HERE / f"{write.__name__}.md"
        by_hand, _ = path.read_text("utf-8").split(MARK)
        yield path, f"{by_hand}{MARK}\n" + "\n\n".join(write()) + "\n"


if __name__ == "__main__":
    for path, text in pages():
        path.write_text(text, "utf-8")
