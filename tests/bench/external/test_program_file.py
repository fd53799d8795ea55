import pytest

from outlast.bench.external.placeholders import fill, fill_data
from outlast.bench.plugins.arm_spec import resolve_arm
from outlast.errors import InputError

PROXY = """
    kind: proxy
    command: [python, squeeze.py, squeeze.log, --port, "{{port}}", --at, "{{threshold}}"]
    settings: {threshold: 100k, mode: fast, loud: false}
"""


def test_settings_are_typed_by_their_defaults(write):
    write("squeeze.yaml", PROXY)
    [plain] = resolve_arm("squeeze.yaml").parts
    assert plain.program.file.settings == {"threshold": 100_000, "mode": "fast", "loud": False}
    [part] = resolve_arm("squeeze.yaml:threshold=50k,mode=10,loud=true").parts
    assert dict(part.settings) == {"threshold": 50_000, "mode": "10", "loud": True}
    with pytest.raises(InputError, match="Did you mean 'threshold'"):
        resolve_arm("squeeze.yaml:treshold=5")
    with pytest.raises(InputError, match="threshold: 'many' does not fit"):
        resolve_arm("squeeze.yaml:threshold=many")


def test_the_digest_follows_the_file_and_its_script(write):
    write("squeeze.yaml", PROXY)
    write("squeeze.py", "one")
    digests = [resolve_arm("squeeze.yaml").digest]
    write("squeeze.log", "What the program writes is not its code.")
    assert resolve_arm("squeeze.yaml").digest == digests[0]
    write("squeeze.py", "two")
    digests.append(resolve_arm("squeeze.yaml").digest)
    path = write("squeeze.yaml", PROXY.replace("fast", "slow"))
    digests.append(resolve_arm("squeeze.yaml").digest)
    assert len(set(digests)) == 3
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert resolve_arm("squeeze.yaml").digest == digests[-1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("kind: filter\ncommand: node f.js", r"yaml:2: command: no shell .* a list"),
        ("kind: filter\ncommand: []", r"yaml:2: command"),
        ("kind: filtre\ncommand: [a]", r"yaml:1: kind: .*'filter'"),
        ("kind: filter\ncomand: [a]", r"yaml:2: .*Did you mean 'command'"),
        ("kind: filter\ncommand: [a, '{{port}}']", r"yaml:2: command\[1\]: \{\{port\}\} is not"),
        ("kind: proxy\ncommand: [a]\ncarry: true", r"yaml:3: carry: only `kind: filter`"),
        ("kind: proxy\ncommand: [a]\nsettings: {port: 1}", r"yaml:3: .* another name"),
        ("kind: proxy\ncommand: [a]\nfiles: {../x: text}", r"yaml:3: .*within the scratch HOME"),
        ("kind: proxy\ncommand: ['{{n}}']\nsettings:\n  n:", r"Add :n=VALUE"),
        ("turns: []", "this is not a program file"),
    ],
)
def test_a_mistake_is_named_with_its_line(write, text, message):
    write("program.yaml", text)
    with pytest.raises(InputError, match=message):
        resolve_arm("program.yaml")


def test_placeholders_keep_their_type_in_data():
    values = {"n": 5, "on": True, "unset": None}
    assert fill("{{n}}/{{ on }}/{{unset}}", values) == "5/true/"
    data = {"n": "{{n}}", "list": ["at {{n}}", "{{on}}"], "unset": "{{unset}}", "null": None}
    assert fill_data(data, values) == {"n": 5, "list": ["at 5", True], "null": None}
