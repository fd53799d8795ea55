import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from outlast.logs.sessions.file_access import detect_file_access
from outlast.logs.sessions.shell import shell_access
from outlast.logs.sessions.transcript import FileAccess, Log, ModelCall, ToolUse

PATCH = (
    "*** Begin Patch\n*** Update File: a.py\n@@\n-x > y\n+it's\n*** Add File: b.py\n*** End Patch"
)


@pytest.mark.parametrize(
    ("command", "path", "lines"),
    [
        ("cat a.py", "a.py", None),
        ("cat -n './my dir/a.py' 2>/dev/null", "my dir/a.py", None),
        ("# look\ncd /app/src && /bin/cat ../a.py 2>&1\n", "/app/a.py", None),
        ("sed -n '10,20p' a.py", "a.py", "10-20"),
        ("sed -n -e 1,5p -e '9,$p' a.py", "a.py", "1-5, 9-$"),
        ("sed -n 1,5p a.py && sed -n 7p a.py", "a.py", "1-5, 7"),
        ("nl -ba a.py | sed -n '3,9p'", "a.py", "3-9"),
        ("head -n 30 a.py", "a.py", "1-30"),
        ("head a.py", "a.py", "1-10"),
        ("cat a.py | head -5", "a.py", "1-5"),
        ("tail -n 5 a.py", "a.py", "tail -n5"),
        ("bash -lc 'cat a.py'", "a.py", None),
    ],
)
def test_reads(command, path, lines):
    assert shell_access(command) == FileAccess(path, lines)


@pytest.mark.parametrize(
    ("command", "paths"),
    [
        ("sed -i 's/a/b/' a.py b.py", "a.py b.py"),
        ("sed -i '' -e 's/a/b/' -e 's/c/d/' a.py", "a.py"),
        ("sed -E -i.bak 's/>/b/' a.py && cat a.py", "a.py"),
        ("perl -pi -e 's/a/b/' a.py", "a.py"),
        ("cat > a.py << 'EOF'\nif x > y: print('it\nEOF\npython a.py", "a.py"),
        ("cat <<-END >>a.py\n\tx > z\n\tEND\necho 1>b.py", "a.py b.py"),
        ("echo x | sudo tee -a a.py >/dev/null", "a.py"),
        ("cat a.py > b.py", "b.py"),
        (f"cd src; apply_patch <<'EOF'\n{PATCH}\nEOF", "src/a.py src/b.py"),
        ("git apply <<EOF\n--- a/a.py\n+++ b/a.py\nEOF", "a.py"),
    ],
)
def test_edits(command, paths):
    assert shell_access(command) == FileAccess(edits=tuple(paths.split()))


@pytest.mark.parametrize(
    "command",
    [
        "cat a.py | grep x",
        "cat a.py b.py",
        "cat *.py",
        "cat $FILE",
        "cat a.py && pytest",
        "pytest | tail -5",
        "sed -n '/def/p' a.py",
        "sed 's/a/b/' a.py",
        "grep '>' a.py",
        'python -c "print(1 > 0)"',
        "python - <<EOF\nx = 1 > y\ncat a.py\nEOF",
        "make 2> errors.log >&2",
        "ls > /dev/null",
        "perl -Mlib=x script.pl a.py",
        "echo 'open > a.py",
        "",
    ],
)
def test_neither(command):
    assert shell_access(command) == FileAccess()


PIECES = [
    *"'\"\\\n ;|&<>()#$-",
    "cat",
    "sed",
    "-n",
    "-i",
    "1,2p",
    "<<",
    "E",
    "cd",
    "bash",
    "-c",
    "a",
]


@given(st.lists(st.sampled_from(PIECES)).map("".join))
def test_nothing_inside_quotes_or_a_heredoc_counts(text):
    shell_access(text)
    assert shell_access(f"echo {shlex.quote(text)} > out") == FileAccess(edits=("out",))
    assert shell_access(f"cat > out <<'STOP'\n{text}\nSTOP") == FileAccess(edits=("out",))


@given(st.text("ab é'\"#;|>&()", min_size=1))
def test_any_quoted_name_is_read(name):
    assert shell_access(f"cat {shlex.quote(name)}") == FileAccess(name)


def recognised(*calls, directory=""):
    log = Log()
    log.main.directory = directory
    log.main.reply(ModelCall(calls=list(calls)))
    detect_file_access(log)
    return [call.access for call in calls]


@pytest.mark.parametrize(
    ("name", "arguments", "expected"),
    [
        ("Read", {"file_path": "/app/a.py"}, FileAccess("a.py")),
        ("read", {"filePath": "./a.py", "offset": 10, "limit": "5"}, FileAccess("a.py", "10-14")),
        ("mcp__fs__read_file", '{"path": "/etc/hosts"}', FileAccess("/etc/hosts")),
        ("str_replace_editor", {"command": "view", "path": "a.py"}, FileAccess("a.py")),
        ("str_replace_editor", {"command": "insert", "path": "a.py"}, FileAccess(edits=("a.py",))),
        ("MultiEdit", {"file_path": "/app/a.py"}, FileAccess(edits=("a.py",))),
        ("apply_patch", PATCH, FileAccess(edits=("a.py", "b.py"))),
        ("apply_patch", {"patchText": PATCH}, FileAccess(edits=("a.py", "b.py"))),
        (
            "shell",
            {"command": ["bash", "-lc", "cat a.py"], "workdir": "src"},
            FileAccess("src/a.py"),
        ),
        ("exec", "files.map(f => f.name)", FileAccess()),
        ("Grep", {"path": "a.py"}, FileAccess()),
        ("TodoWrite", {"todos": []}, FileAccess()),
    ],
)
def test_agents_own_tools(name, arguments, expected):
    assert recognised(ToolUse(name, arguments), directory="/app") == [expected]


def test_windows_paths():
    call = ToolUse("Read", {"file_path": "C:\\app\\src\\a.py"})
    assert recognised(call, directory="C:\\app") == [FileAccess("src/a.py")]


def test_a_failure_is_no_read_but_a_failed_script_may_have_edited():
    assert recognised(
        ToolUse("Read", {"file_path": "a"}, failed=True),
        ToolUse("Read", {"file_path": "a"}, "File unchanged since last read."),
        ToolUse("Edit", {"file_path": "a"}, failed=True),
        ToolUse("bash", "cat a", "cat: a: No such file or directory"),
        ToolUse("bash", "echo x > a; false", failed=True),
    ) == [*[FileAccess()] * 4, FileAccess(edits=("a",))]


def test_one_file_has_one_name_though_the_log_names_no_directory():
    calls = [ToolUse("bash", "cat src/a.py"), ToolUse("bash", "cd /testbed && cat src/a.py")]
    assert recognised(*calls) == [FileAccess("src/a.py")] * 2
