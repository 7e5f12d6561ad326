import pytest


@pytest.fixture
def saved(tmp_path):
    """Writes lines to a file, and gives its path."""

    def save(*lines, name="export.txt", encoding="utf-8"):
        (tmp_path / name).write_text("\n".join(lines) + "\n", encoding)
        return tmp_path / name

    return save
