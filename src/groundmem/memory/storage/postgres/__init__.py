"""A store on a PostgreSQL server, which robots share and can do without for a while."""

from groundmem.memory.storage.postgres.backend import Postgres

__all__ = ["Postgres"]
