"""A folder of photos with a labels.csv, as people really save it."""

import course_utils as cu

import pytest


@pytest.fixture
def folder(tmp_path):
    for name in ("coffee.png", "grey.jpg", "cmyk.jpg", "large.jpg"):
        cu.load_photo("cat").save(tmp_path / name)
    return tmp_path


@pytest.mark.parametrize(
    "content",
    [
        "file,label\ncoffee.png,967".encode("utf-8-sig"),
        b"Label;File;Note\r\n967;coffee.png;caf\xe9\r\n;;\r\n",
        b'\n file , label\n\n"coffee.png", 967 \n',
        b"file\tlabel\rcoffee.png\t967\r",
        b",file,label\n0,coffee.png,967.0\n",
        b"file,label\ncoffee.png,9.67E+02\n",
        b"sep=;\r\nfile;label\r\ncoffee.png;967\r\n",
        b"My photos\n\nfile,label\ncoffee.png,967\n",
        b'Taken with a 5" phone; one file, one label\n"Open quote\nfile,label\ncoffee.png,967',
    ],
)
def test_labels_as_spreadsheets_save_them(folder, content):
    (folder / "labels.csv").write_bytes(content)
    assert cu.labelled_photos(folder) == ([folder / "coffee.png"], [967])


@pytest.mark.parametrize("label", ["-1", "1000", "2.5", "nan", "inf", ""])
def test_a_label_that_is_no_class_is_refused(folder, label):
    (folder / "labels.csv").write_text(f"file,label\ncoffee.png,{label}")
    with pytest.raises(ValueError, match=f"line 2: the label '{label}' is not a class number"):
        cu.labelled_photos(folder)


def test_every_bad_row_is_named(folder):
    (folder / "cut.jpg").write_bytes((folder / "large.jpg").read_bytes()[:9000])
    (folder / "labels.csv").write_text("file,label\ngrey.jpg,cat\ngone.jpg,1\ncut.jpg,1\ngrey.jpg")
    expected = "(?s)line 2: the label 'cat'.*3: there is no.*4: .*cut.jpg cannot be read.*line 5"
    with pytest.raises(ValueError, match=expected):
        cu.labelled_photos(folder)


@pytest.mark.parametrize("encoding", ["cp1252", "gbk"])
def test_a_name_in_another_encoding_asks_for_utf_8(folder, encoding):
    (folder / "grey.jpg").rename(folder / "café.jpg")
    (folder / "labels.csv").write_bytes("file,label\ncafé.jpg,1".encode(encoding))
    with pytest.raises(ValueError, match="line 2: .* Save it as UTF-8"):
        cu.labelled_photos(folder)


@pytest.mark.parametrize("name", ["dogs\\é.JPG", ".\\dogs\\é.JPG", "dogs/é.JPG"])
def test_a_name_as_another_system_spells_it(folder, name):
    (folder / "dogs").mkdir()
    photo = (folder / "grey.jpg").rename(folder / "dogs" / "é.JPG")
    (folder / "labels.csv").write_text(f"file,label\n{name},1", encoding="utf-8")
    assert cu.labelled_photos(folder)[0][0].samefile(photo)


@pytest.mark.parametrize("later", ["cmyk.jpg,2", 'cmyk.jpg,2,"small"'])
def test_an_open_quote_does_not_swallow_rows(folder, later):
    (folder / "labels.csv").write_text(f'file,label,note\n\ngrey.jpg,1,"big dog\n{later}\n')
    with pytest.raises(ValueError, match="quotation marks"):
        cu.labelled_photos(folder)
    (folder / "labels.csv").write_text(f'file,label,note\ngrey.jpg,1,"big\ndog"\n{later}\n')
    assert cu.labelled_photos(folder)[1] == [1, 2]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"name,class\ngrey.jpg,1", "no line with the columns"),
        (b"", "no line with the columns"),
        ("file,label\ngrey.jpg,1".encode("utf-16"), "not UTF-8"),
        (b"A title\nfile,label\ngrey.jpg,cat", "line 3"),
    ],
)
def test_a_refusal_names_its_cause(folder, content, cause):
    (folder / "labels.csv").write_bytes(content)
    with pytest.raises(ValueError, match=cause):
        cu.labelled_photos(folder)
