"""An artifact repository whose paths are relative to the project.

MLflow stores absolute artifact paths, which become invalid when a project is moved or copied. The
URI `slopelab-artifacts:/PATH` resolves to mlartifacts/PATH beside the open SQLite store.
MLflow loads this class through an entry point, which fails if this module is imported first.
"""

from urllib.parse import urlparse

from mlflow.store.artifact.local_artifact_repo import LocalArtifactRepository

from slopelab.storage.project import get_sqlite_path, get_workspace_root

ARTIFACT_DIRECTORY = "mlartifacts"


class ProjectArtifactRepository(LocalArtifactRepository):
    """The local repository that a `slopelab-artifacts:` URI resolves to."""

    def __init__(
        self, artifact_uri: str, tracking_uri: str | None = None, registry_uri: str | None = None
    ) -> None:
        import mlflow  # only partially initialised while it imports this module

        database_path = get_sqlite_path(tracking_uri or mlflow.get_tracking_uri())
        root = database_path.parent if database_path else get_workspace_root()
        directory = root / ARTIFACT_DIRECTORY / urlparse(artifact_uri).path.lstrip("/")
        super().__init__(directory.as_uri(), tracking_uri, registry_uri)
