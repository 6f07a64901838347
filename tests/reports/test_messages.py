"""Every note and error in the source has its words, and nothing but the reports spells an option."""

import ast
import pickle
import re
from pathlib import Path

import pytest
from jinja2 import meta, nodes

import kilovar as kv
from kilovar.reports import messages

SOURCE = Path(kv.__file__).parent
TREES = {path: ast.parse(path.read_text(encoding="utf-8")) for path in SOURCE.rglob("*.py")}
TEMPLATES = {
    f"{path.stem}.{name}": messages.environment().parse(text)
    for path in (SOURCE / "reports" / "messages").glob("*.toml")
    for name, text in messages.templates(path.stem).items()
}


def texts_in(node):
    return [
        one.value for one in ast.walk(node) if isinstance(one, ast.Constant) and isinstance(one.value, str)
    ]


def calls():
    """The place, the code or codes, and the keywords of each note or error that is made."""
    for path, tree in TREES.items():
        for node in ast.walk(tree):
            if (
                isinstance(node, ast.Call)
                and node.args
                and ast.unparse(node.func) in ("Note", "InputError", "KilovarError")
            ):
                first = node.args[0]
                codes = [first.body, first.orelse] if isinstance(first, ast.IfExp) else [first]
                place = f"{path.relative_to(SOURCE)}:{node.lineno}"
                for code in codes:
                    if isinstance(code, ast.Constant | ast.JoinedStr | ast.BinOp):
                        yield place, ast.unparse(code).strip("'"), {one.arg for one in node.keywords}


def test_every_note_has_a_template_and_the_values_that_it_needs():
    faults = []
    for place, code, given in calls():
        if code not in TEMPLATES:
            faults.append(f"{place}: no template {code[:40]}")
        elif None not in given and (
            lacking := meta.find_undeclared_variables(TEMPLATES[code]) - given - {"series"}
        ):
            faults.append(f"{place}: lacks {lacking}")
    assert not faults, "\n".join(faults)


def test_every_template_is_used():
    assert not set(TEMPLATES) - {text for tree in TREES.values() for text in texts_in(tree)}


def test_only_the_command_line_spells_flags():
    flag = re.compile(r"(?<![\w-])--[a-z]")
    spelled = [
        f"{path.relative_to(SOURCE)}: {text[:50]}"
        for path, tree in TREES.items()
        if path.parent.name != "cli"
        for text in texts_in(tree)
        if flag.search(text)
    ]
    spelled += [
        code
        for code, tree in TEMPLATES.items()
        for one in tree.find_all(nodes.TemplateData)
        if flag.search(one.data)
    ]
    assert not spelled, "\n".join(spelled)


def test_notes_of_one_code_are_cut_to_those_of_most_effect():
    notes = [
        kv.Note("notes.more_alike", series=f"F{count}", effect=count, count=count)
        for count in [1, 2, 3, 4, 5, 301]
    ]
    lines = messages.sentences(notes, series_count=10)
    assert [line.split(":")[0] for line in lines] == ["F301", "F5", "F4", "F3", "2 more are like that."]


def test_an_error_is_data_and_names_its_option_as_the_user_writes_it(feeder_csv, run_kilovar):
    with pytest.raises(kv.InputError) as caught:
        kv.forecast(feeder_csv, rating="20MVA")
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.option, error.note.severity) == ("unit", kv.Severity.ERROR)
    assert "unit=" in str(error)
    assert "--" not in str(error)
    assert "--unit" in run_kilovar("forecast", feeder_csv, "--rating", "20MVA").err
