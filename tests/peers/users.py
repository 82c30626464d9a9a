"""A user store for a server that runs without an agent."""

from edge_agent.agent.access.editing import add_user
from edge_agent.agent.access.users import StoredUsers
from edge_agent.agent.reporting.warnings import Warnings
from edge_agent.core.roles import Role
from edge_agent.storage.users import hash_password

PASSWORD = "grüne Mühle 3"
STAFF = {"vera": Role.VIEWER, "otto": Role.OPERATOR, "erik": Role.ENGINEER}


def stored_users(state_dir):
    return StoredUsers(state_dir, Warnings())


def add_staff(state_dir):
    password_hash = hash_password("anyone", PASSWORD)
    for name, role in STAFF.items():
        add_user(state_dir, name, role, password_hash)
