"""What holds for any shell command, and for any JavaScript that wraps one."""

import json
import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from outlast.logs.sessions.javascript import tool_calls
from outlast.logs.sessions.shell import shell_access
from outlast.logs.sessions.transcript import FileAccess

NAMES = st.text("ab é'\"#;|>&()", min_size=1, max_size=6)
HARMLESS = st.sampled_from(["ls -l", "echo 'a > b'", "make 2>&1", "x 2> err", "y > /dev/null"])
JOINTS = st.sampled_from([" && ", "; ", "\n", " || ", " # cat > z\n"])
QUOTES = st.sampled_from("'\"`")


def writing(name):
    quoted = shlex.quote(name)
    forms = ("echo x > {}", "echo x >>{}", "ls | tee -a {}", "sed -i s/a/b/ {}")
    return st.sampled_from(forms).map(lambda form: ([name], form.format(quoted)))


@given(st.lists(st.tuples(NAMES.flatmap(writing) | st.tuples(st.just([]), HARMLESS), JOINTS)))
def test_a_script_edits_what_its_commands_do_even_inside_a_shell(parts):
    script = "".join(command + joint for (_, command), joint in parts)
    names = dict.fromkeys(name for (written, _), _ in parts for name in written)
    expected = FileAccess(edits=tuple(f"/app/src/{name}" for name in names))
    assert shell_access(script, "/app/src") == expected
    assert shell_access(f"cd src && bash -lc {shlex.quote(script)}", "/app") == expected


@given(st.text())
def test_any_text_is_at_most_one_of_a_read_and_an_edit(text):
    for opening in ("", "cat ", "sed -n ", "head -", "tee ", "cd ", "bash -c ", "cat <<"):
        access = shell_access(opening + text)
        assert not (access.read and access.edits)


@given(st.lists(st.tuples(st.text(), st.text()), max_size=3), st.booleans())
def test_any_commands_come_back_from_their_javascript(commands, escaped):
    calls = [{"cmd": command, "workdir": folder} for command, folder in commands]
    lines = (f"await tools.exec_command({json.dumps(c, ensure_ascii=escaped)});" for c in calls)
    assert tool_calls("\n".join(lines)) == [("exec_command", call) for call in calls]


@given(st.text("ab '\"`\\/*:{}") | st.just("tools.other({cmd: 'rm'})"), QUOTES)
def test_nothing_inside_a_string_or_a_comment_is_a_call(text, quote):
    literal = quote + text.replace("\\", "\\\\").replace(quote, f"\\{quote}") + quote
    aside = f"// {text}\n/* {text.replace('*', '')} */ "
    assert tool_calls(f"{aside}tools.run({{cmd: {literal}}})") == [("run", {"cmd": text})]


@pytest.mark.parametrize(
    ("literal", "text"), [(r"\x41\u0042\u{43}", "ABC"), (r"\0\v\q", "\0\vq"), ("a\\\nb", "ab")]
)
def test_escapes_that_json_lacks(literal, text):
    assert tool_calls(f"tools.run({{cmd: '{literal}'}})") == [("run", {"cmd": text})]
