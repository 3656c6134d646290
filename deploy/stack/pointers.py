"""Keeps what `duecast model promote` stored in step with the model that the stack is given."""

from duecast.deploy.stack.cassandra import Cassandra
from duecast.errors import DuecastError
from duecast.inference.pointer import pointer_from
from duecast.models.delay.info import DELAY

_KEYSPACES = (
    "SELECT keyspace_name FROM system_schema.tables WHERE table_name = 'facts' ALLOW FILTERING"
)


def promote_everywhere(cassandra: Cassandra, version: str) -> set[str]:
    """Promote it in each keyspace that has a pointer. Returns the versions that stay in use."""
    in_use, fact = {version}, DELAY.pointer_fact
    with cassandra.cluster() as cluster:
        session = cluster.connect()
        for (keyspace,) in session.execute(_KEYSPACES):
            table = f'"{keyspace}".facts'
            select = f"SELECT value FROM {table} WHERE name = %s"
            for (stored,) in session.execute(select, [fact]):
                pointer = pointer_from(stored).promoted(version)
                update = f"UPDATE {table} SET value = %s WHERE name = %s IF value = %s"
                if not session.execute(update, [pointer.to_text(), fact, stored]).one()[0]:
                    raise DuecastError("Another command changed the models meanwhile: try again.")
                in_use |= pointer.versions
    return in_use
