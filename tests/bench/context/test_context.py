"""The context that arms edit, and the messages that it becomes."""

from outlast import CacheMarker, Context, FileEdit, FileRead, Reminder, Reply, User
from outlast.bench.context.items import scripted
from outlast.bench.context.render import Renderer


def read(text, version=0, batch="1"):
    call = {"id": f"r{batch}", "name": "read", "arguments": "{}", "label": "a.py", "batch": batch}
    return scripted(FileRead(text, path="a.py", version=version, **call))


def edit(version):
    call = {"id": "e", "name": "edit", "arguments": '{"x":1}', "label": "edit", "batch": "e"}
    return scripted(FileEdit("Edited.", paths=("a.py",), versions=(version,), **call))


def bodies(context, renderer=None):
    return [message.body for message in (renderer or Renderer()).messages(context)]


def test_a_read_repeats_through_an_edit_only_if_the_edit_is_held():
    first, same, after = read("old"), read("old", batch="2"), read("new", 1, "3")
    context = Context((first, same, change := edit(1), after))
    assert context.repeated_reads() == [same]
    assert context.repeated_reads(through_edits=True) == [same, after]
    assert context.remove([change]).repeated_reads(through_edits=True) == [same]


def test_a_cleared_result_leaves_a_stub_natively_and_nothing_inline():
    items = (User("Look."), result := read("x = 1"))
    assert bodies(Context(items).clear([result], "[gone]"))[-1] == {
        "role": "tool",
        "tool_call_id": "r1",
        "content": "[gone]",
    }
    inline = Context(items, inline=True)
    assert bodies(inline) == [{"role": "user", "content": "Look.\n\n[a.py]\nx = 1"}]
    assert bodies(inline.clear([result], "[gone]")) == [{"role": "user", "content": "Look."}]


def test_a_reminder_joins_the_user_message_unless_it_has_its_own():
    for own, texts in ((False, ["Go.\n\nPlan only."]), (True, ["Go.", "Plan only."])):
        context = Context((User("Go."), Reminder("Plan only.", own_message=own)))
        assert [body["content"] for body in bodies(context)] == texts


def test_a_renderer_that_saw_other_contexts_gives_what_a_new_one_does():
    items = (User("Go."), Reply("Reading.", batch="1"), read("a"), CacheMarker(), Reply("Done."))
    used = Renderer()
    for chosen in (items[:2], items, items[1:], items[:3], (items[0], *items[2:]), items):
        assert bodies(Context(chosen), used) == bodies(Context(chosen))
