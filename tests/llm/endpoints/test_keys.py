import pytest

from outlast.errors import InputError
from outlast.llm.endpoints.keys import key_for, without_secrets
from outlast.llm.providers.profile import Provider

KEYED = Provider(name="acme", api_key_env="ACME_KEY")


@pytest.mark.parametrize(
    ("arm", "variable"),
    [
        ("prefix", "ACME_KEY_PREFIX"),
        ("drop-clean-reads", "ACME_KEY_DROP_CLEAN_READS"),
        ("mask:keep=3", "ACME_KEY_MASK_KEEP_3"),
        ("mask:keep=3", "ACME_KEY_MASK"),
        ("./arms/my_arm.py", "ACME_KEY_MY_ARM"),
        ("a:x=1+b", "ACME_KEY_A_B"),
    ],
)
def test_an_arm_may_have_its_own_key(monkeypatch, arm, variable):
    monkeypatch.setenv("ACME_KEY", "shared\r\n")
    monkeypatch.setenv(variable, "own")
    assert (key_for(KEYED, arm), key_for(KEYED, "other")) == ("own", "shared")


def test_a_missing_key_names_its_variable(monkeypatch):
    monkeypatch.setenv("ACME_KEY", " ")
    with pytest.raises(InputError, match="ACME_KEY is not set"):
        key_for(KEYED, "prefix")
    assert key_for(Provider(), "prefix") is None


def test_a_damaged_key_is_not_quoted(monkeypatch):
    monkeypatch.setenv("ACME_KEY", "“sk-abc”")
    with pytest.raises(InputError) as raised:
        key_for(KEYED, "prefix")
    assert "sk-abc" not in str(raised.value)


def test_the_recorded_profile_keeps_all_but_secrets():
    harmless = {"prompt_cache_key": "a", "author": "b", "top_k": 3, "add_bos_token": True}
    provider = Provider(headers={"X-Team": "s"}, body={"more": [{"accessToken": "s"}], **harmless})
    clean = without_secrets(provider)
    assert clean.headers == {"X-Team": "[hidden]"}
    assert clean.body == {"more": [{"accessToken": "[hidden]"}], **harmless}
    assert Provider.model_validate_json(clean.model_dump_json()) == clean
