"""The one way into a workspace, for Python, the command line, the site and the service."""

from carecast.inputs.declaration import Ingested
from carecast.products.declaration import Updated
from carecast.series.disclosure import Count, shown
from carecast.store.store import SETTINGS_FILE
from carecast.workspace.workspace import Workspace

__all__ = ["SETTINGS_FILE", "Count", "Ingested", "Updated", "Workspace", "shown"]
