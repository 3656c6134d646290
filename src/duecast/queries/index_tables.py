"""The tables in which published records are kept, and how each format becomes the next."""

import sqlite3

# Triggers keep the bands, so reading the distribution costs the same for any size of book.
_MIGRATIONS = (
    """
CREATE TABLE latest (
    user_id TEXT PRIMARY KEY, sequence INT, day INT, band INT, status TEXT) WITHOUT ROWID;
CREATE TABLE bands (band INT, status TEXT, users INT, day INT, PRIMARY KEY (band, status));
CREATE TABLE history (
    user_id TEXT, day INT, sequence INT, score INT, PRIMARY KEY (user_id, day)) WITHOUT ROWID;
CREATE TABLE warnings (
    warning_id TEXT, state TEXT, user_id TEXT, at REAL, kind TEXT, severity TEXT, message TEXT,
    score INT, PRIMARY KEY (warning_id, state));
CREATE INDEX warnings_by_time ON warnings (at);
CREATE TABLE erased (user_id TEXT PRIMARY KEY) WITHOUT ROWID;
CREATE TRIGGER added AFTER INSERT ON latest BEGIN
    INSERT INTO bands VALUES (new.band, new.status, 1, new.day)
    ON CONFLICT DO UPDATE SET users = users + 1, day = max(day, new.day);
END;
CREATE TRIGGER removed AFTER DELETE ON latest BEGIN
    UPDATE bands SET users = users - 1 WHERE band = old.band AND status = old.status;
END;
""",
    """
ALTER TABLE latest ADD COLUMN score INT;
ALTER TABLE latest ADD COLUMN folded_id TEXT;
UPDATE latest SET folded_id = lower(user_id);
CREATE TABLE debtors (
    user_id TEXT, currency TEXT, open_amount REAL, at_risk REAL, days_past_due INT, score INT,
    status TEXT, incomplete INT, folded_id TEXT, bucket INT, PRIMARY KEY (user_id, currency))
    WITHOUT ROWID;
CREATE TRIGGER debts_removed AFTER DELETE ON latest BEGIN
    DELETE FROM debtors WHERE user_id = old.user_id;
END;
""",
)
FORMAT = len(_MIGRATIONS)


def format_of(db: sqlite3.Connection) -> int:
    """0 for an empty file, and -1 for one that is something else."""
    number: int = db.execute("PRAGMA user_version").fetchone()[0]
    return number or -bool(db.execute("SELECT 1 FROM sqlite_schema").fetchone())


def migrate(db: sqlite3.Connection) -> None:
    for number in range(format_of(db), FORMAT):
        db.executescript(
            f"BEGIN; {_MIGRATIONS[number]} PRAGMA user_version = {number + 1}; COMMIT;"
        )
