import pytest
from typer.testing import CliRunner

from app.callers.caller import Caller
from app.callers.keys import Keys, KeysFileError, digest_of
from app.errors import Unauthorized
from deploy.settings import Settings
from railbed.cli import cli

ONE, TWO = digest_of("one"), digest_of("two")
CLEAN = f"- name: équipe\n  sha256: {ONE}\n  max_concurrent: 3\n- {{name: ads, sha256: {TWO}}}\n"


@pytest.fixture
def path(tmp_path):
    (path := tmp_path / "keys.yaml").write_text(CLEAN)
    return path


def described(keys, key):
    caller = keys.identify([key])
    return caller.name, caller.max_concurrent


@pytest.mark.parametrize("name", ["search", "no", "007", "a: b # c", 'é"\\', "🚂"])
def test_the_command_makes_a_line_that_admits_its_key(path, name):
    result = CliRunner().invoke(cli, ["key", name, "--max-concurrent", "8"])
    key = result.stderr.split()[-1]
    path.write_text(CLEAN + result.stdout)
    assert described(Keys([], path), key) == (name, 8) and key not in result.stdout


@pytest.mark.parametrize("name", ["", "a\nb", "x" * 65])
def test_the_command_refuses_a_name_that_the_file_would(name):
    result = CliRunner().invoke(cli, ["key", name])
    assert (result.exit_code, result.stdout) == (1, "") and "NAME" in result.stderr


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        f"# ours\n\n{CLEAN.replace(ONE, ONE.upper())}\n\n".encode(),
        CLEAN.replace(": 3\n", ': "3"\n').replace("ads,", "ads, max_concurrent: null,").encode(),
    ],
)
def test_a_file_as_people_save_it_reads_the_same(path, saved):
    path.write_bytes(saved)
    keys = Keys([], path)
    assert [described(keys, key) for key in ("one", "two")] == [("équipe", 3), ("ads", None)]


def test_keys_are_added_and_revoked_as_the_file_changes(path):
    keys = Keys(["fixed"], path)
    path.write_text(CLEAN.replace(TWO, digest_of("three")))
    assert [described(keys, key)[0] for key in ("three", "fixed")] == ["ads", "default"]
    with pytest.raises(Unauthorized):
        keys.identify(["two"])


def test_an_empty_file_admits_nobody(path):
    path.write_text("# none yet\n")
    with pytest.raises(Unauthorized):
        Keys([], path).identify(["", "one"])


def test_a_callers_limit_holds_over_all_its_keys(path):
    path.write_text(CLEAN.replace("ads", "équipe"))
    assert described(Keys([], path), "two") == ("équipe", 3)


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("- name: a\n\tsha256: b", "line 2"),
        ("name: a", "valid list"),
        ("- {name: a, sha256: rb-secret}", "entry 1, `sha256`"),
        (CLEAN.replace("max_concurrent", "max_concurent"), "entry 1, `max_concurent`"),
        (CLEAN.replace(": 3\n", ": 0\n"), "greater than 0"),
        (CLEAN.replace(TWO, ONE), "entry 2: 'équipe' has the same key"),
        (CLEAN.replace("ads", "équipe, max_concurrent: 4"), "another `max_concurrent`"),
    ],
)
def test_a_broken_file_is_logged_once_and_the_last_good_one_stays(path, caplog, text, named):
    keys = Keys([], path)
    path.write_text(text)
    assert described(keys, "one") == described(keys, "one") == ("équipe", 3)
    assert caplog.text.count(named) == 1 and "rb-secret" not in caplog.text
    with pytest.raises(KeysFileError, match=named):
        Keys([], path)


def test_deleting_the_file_revokes_its_keys_until_it_returns(path, caplog):
    keys = Keys(["fixed"], path)
    path.unlink()
    for offered in ("one", ""):
        with pytest.raises(Unauthorized):
            keys.identify([offered])
    assert caplog.text.count("revoked") == 1 and described(keys, "fixed") == ("default", None)
    with pytest.raises(KeysFileError, match="No such file"):
        Keys([], path)
    path.write_text("- broken")
    with pytest.raises(Unauthorized):
        keys.identify(["one"])
    path.write_text(CLEAN)
    assert described(keys, "one") == ("équipe", 3)


@pytest.mark.parametrize(
    "environment",
    [{"RAILBED_API_KEYS": ""}, {"RAILBED_API_KEYS": " ,\n"}, {"VLLM_API_KEY": ""}],
)
def test_an_empty_variable_is_refused_unless_other_keys_guard_the_server(environment):
    (name,) = environment
    with pytest.raises(ValueError, match=f"{name} is set but has no key"):
        Settings(model="m").check_environment(environment)
    Settings(model="m", keys_file="keys.yaml").check_environment(environment)
    Settings(model="m").check_environment(
        {"RAILBED_API_KEYS": "k", "VLLM_API_KEY": "k"} | environment
    )


def test_no_caller_can_name_anothers_salt_or_folder():
    one, other = (Caller(name, is_isolated=True) for name in ("a", "b"))
    salts = [one.salted(None), one.salted("s"), other.salted("s"), other.salted(one.salted(None))]
    assert len(set(salts)) == 4 and one.salted("s") == salts[1]
    assert one.folder != other.folder
    assert Caller().salted(None) is None
