import pytest

from carecast.errors import InputError
from carecast.hospitals import Hospital, Hospitals
from carecast.series.disclosure import Disclosure
from carecast.workspace import Workspace
from carecast.workspace.raw_files import InboxSettings

PASTED = '[public]\nalready_published = ["present"]\n'


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    hospitals = Hospitals([Hospital(id="north", name="North", lat=47.0, lon=2.6)])
    made = Workspace.create(tmp_path_factory.mktemp("w"), hospitals, "UTC", settings=[InboxSettings()])
    return made, made.settings_file.read_text("utf-8")


@pytest.fixture
def edited(made):
    """The settings that init wrote, with blocks pasted around them and a line changed."""
    workspace, written = made

    def edit(section, above="", below="", few_up_to=10, newline=None):
        assert "few_up_to = 10" in written
        text = above + written.replace("few_up_to = 10", f"few_up_to = {few_up_to}") + below
        workspace.settings_file.write_text(text, "utf-8", newline=newline)
        return Workspace(workspace.folder).settings(section)

    return edit


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("where", ["above", "below"])
def test_a_pasted_block_and_an_edited_default_both_count(edited, where, newline):
    found = edited(Disclosure, few_up_to=4, newline=newline, **{where: PASTED})
    assert (found.few_up_to, list(found.already_published)) == (4, ["present"])


def test_tables_inside_a_pasted_one_add_up(edited):
    below = '[inbox.folders.pings]\ndatum = "gcj02"\n[inbox]\nquiet_s = 5\n[inbox.folders.visits]\nhospital = "north"\n'
    found = edited(InboxSettings, below=below + PASTED + PASTED)
    assert (found.quiet_s, set(found.folders)) == (5, {"pings", "visits"})


@pytest.mark.parametrize("pasted", [10, 7])
def test_two_chosen_values_are_refused(edited, pasted):
    with pytest.raises(InputError, match=r"\[public\] gives few_up_to two values"):
        edited(Disclosure, few_up_to=0, below=f"[public]\nfew_up_to = {pasted}\n")


def test_a_mistake_after_a_pasted_block_has_its_own_line(edited, made):
    line = made[1].count("\n") + 3
    with pytest.raises(InputError, match=rf"given a second time \(at line {line},"):
        edited(Disclosure, below=PASTED + "already_published = []\n")
