"""Tables of groups as people save them."""

from pathlib import Path

import pytest

from segtool import SegtoolError
from segtool.io.groups import read_groups


def test_spellings_of_a_category_are_one_group():
    Path("g.csv").write_text("é 1,park\nb,PARK.", "utf-8")
    assert read_groups(Path("g.csv"), FILES) == ["park", "park"]


FILES = [Path("photos/town/é 1.jpg"), Path("photos/park/b.jpg")]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "text",
    [
        "file,group\né 1.jpg,town\nb.jpg,park\n",
        "town/é 1.jpg;town\r\n\r\n;\r\npark\\B.JPG ; park \r\n",
        'StandardSample of May\n\nCategory\tImage\n"town"\t"é 1"\npark\t./park/b.jpg\n',
        "sep=,\nid,file,notes,Group\n1,é 1.jpg,wet,town\n2,b.jpg,,park\n3,absent.jpg,,sea\n",
    ],
)
def test_tables_of_groups_as_people_save_them(text, encoding):
    Path("g.csv").write_bytes(text.encode(encoding))
    assert read_groups(Path("g.csv"), FILES) == ["town", "park"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("b.jpg,park", "no row for"),
        ("é 1,x\nb,y\nb,z", "line 3"),
        ("é 1,x\nb,", "no category"),
        ("é 1,x,y\nb,z,w", "which column"),
        ("", "no row names"),
    ],
)
def test_doubtful_tables_name_the_cause(text, expected):
    Path("g.csv").write_text(text, "utf-8")
    with pytest.raises(SegtoolError, match=expected):
        read_groups(Path("g.csv"), FILES)


@pytest.mark.parametrize(
    "text",
    [
        ",file,group\n1,2.png,b\n2,1.png,a\n",
        "file,group_size,group\n1,5,a\n2,5,b\n",
        "image,label_path,scene_type\n1,x,a\n2,y,b\n",
        "C:\\data\\i\\1.png;a\n/mnt/old/i/2.png;b\n",
    ],
)
def test_tables_of_groups_with_misleading_columns(text):
    Path("g.csv").write_text(text)
    assert read_groups(Path("g.csv"), [Path("i/1.png"), Path("i/2.png")]) == ["a", "b"]
