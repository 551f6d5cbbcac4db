"""Ordinary roles, which belong to the whole server and so need names of their own."""

import secrets
from contextlib import contextmanager


@contextmanager
def ordinary_role(db, grant=True):
    """With `grant`, it has the one documented GRANT, on the module's schema and the extension's."""
    role = f"analyst_{secrets.token_hex(4)}"
    db.run(f"SET client_min_messages = warning; CREATE ROLE {role}; RESET client_min_messages")
    db.run(f"GRANT USAGE ON SCHEMA madlib TO {role}")
    if grant:
        db.run(f"GRANT USAGE, CREATE ON SCHEMA {db.schema} TO {role}")
    try:
        yield role
    finally:
        db.run(f"ROLLBACK; RESET ROLE; DROP OWNED BY {role} CASCADE; DROP ROLE {role}")


@contextmanager
def acting_as(db, role):
    db.run(f"SET ROLE {role}")
    try:
        yield
    finally:
        db.run("RESET ROLE")
