import pytest

import carecast
from carecast.errors import MissingExtraError
from carecast.spark import engines


def start(*arguments):
    with carecast.use_engine(*arguments):
        pass


@pytest.mark.parametrize(
    ("arguments", "remedy"),
    [(["hadoop"], "local or spark"), (["local", "spark://127.0.0.1:1"], 'engine="spark"')],
)
def test_a_wrong_choice_is_refused(arguments, remedy):
    with pytest.raises(carecast.InputError, match=remedy):
        start(*arguments)


def test_the_extra_is_named(monkeypatch):
    monkeypatch.setattr(engines, "find_spec", lambda name: None)
    with pytest.raises(MissingExtraError, match=r"\[spark\]"):
        start("spark")


def test_a_master_that_is_no_url_is_refused():
    pytest.importorskip("pyspark")
    with pytest.raises(carecast.InputError, match="spark://host:7077"):
        start("spark", "localhost")


@pytest.mark.parametrize(
    ("release", "said"), [(None, "none was found"), ("1.8.0_392", "Java 8"), ("11.0.2", "Java 11")]
)
def test_a_missing_or_old_java_is_named(monkeypatch, tmp_path, release, said):
    pytest.importorskip("pyspark")
    monkeypatch.setenv("JAVA_HOME", str(tmp_path))
    if release:
        (tmp_path / "bin").mkdir()
        (tmp_path / "bin" / "java").write_text(f"#!/bin/sh\necho 'openjdk version \"{release}\"' >&2\n")
        (tmp_path / "bin" / "java").chmod(0o700)
    with pytest.raises(carecast.CarecastError, match=f"needs Java 17.*{said}"):
        start("spark")
