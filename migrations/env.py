"""Runs Alembic's migrations on the connection and transaction that `app.storage.maintenance` supplies."""

from alembic import context

context.configure(connection=context.config.attributes["connection"], transactional_ddl=True)
context.run_migrations()
