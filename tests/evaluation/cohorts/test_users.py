import polars as pl
import pytest

from duecast.errors import DuecastError
from duecast.ledger.users import read_users

USERS = {"007": {"sector": "café"}, "8274986328479596038": {"sector": "mining"}, "7": {}}


def read(tmp_path, text, saved_as="utf-8", **options):
    (tmp_path / "users.csv").write_text(text, saved_as)
    return read_users(tmp_path / "users.csv", ["sector"], **options)


@pytest.mark.parametrize(
    "text",
    [
        "user_id,sector,age\n007,Café,1\n8274986328479596038,mining,2\n7,,3\n007,CAFÉ,4\n",
        '\ufeffOur users\n\nSector;Customer ID\n Café ;="007"\n\nmining;8274986328479596038\nN/A;7',
    ],
)
def test_files_are_read_as_people_save_them(tmp_path, text):
    assert read(tmp_path, text) == USERS


def test_other_headers_encodings_and_workbooks(tmp_path):
    table = pl.DataFrame({"cliente": list(USERS), "sector": ["Café", "mining", None]})
    options = {"id_header": "cliente"}
    assert read(tmp_path, table.write_csv(), "cp1252", encoding="cp1252", **options) == USERS
    table.write_excel(tmp_path / "users.xlsx")
    assert read_users(tmp_path / "users.xlsx", ["sector"], **options) == USERS


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("user_id,sector\na,x\nb,x\na,y", "row 2: user_id 'a' is also in .*\n  row 4: user_id 'a'"),
        ("user_id,sector\na,x\n,y", "row 3: user_id is missing"),
        ("user_id,sector\n8.27499E+18,x", "row 2: .* may have lost digits"),
        ("user_id,sector\na,food, drink", "row 2: .* past the last header"),
        ("user_id,trade\na,x", "no column for sector. The headers are 'user_id', 'trade'.$"),
        ("cliente,sector\na,x", "--users-id HEADER"),
        ("user_id,sector\n", "no users under the header"),
        ("user_id,sector\na,café", "--users-encoding cp1252"),
    ],
)
def test_a_doubtful_file_is_refused(tmp_path, text, message):
    with pytest.raises(DuecastError, match=message):
        read(tmp_path, text, "cp1252")
