"""The directories in which Hydra looks for config files."""

from dataclasses import dataclass
from pathlib import Path

from slopelab.errors import SlopelabError
from slopelab.storage.project import get_template_root

DEFAULT_CONFIG_NAME = "config"


@dataclass(frozen=True)
class ConfigSearchPath:
    """The config directories of a project, and the name of its primary config."""

    root: Path
    extra_directory: Path | None = None  # --config-dir
    name: str = DEFAULT_CONFIG_NAME  # --config-name

    @property
    def directories(self) -> list[Path]:
        """The existing directories, in decreasing precedence. Precedence applies per file."""
        if self.extra_directory and not self.extra_directory.is_dir():
            raise SlopelabError(
                f"--config-dir {self.extra_directory} is not a directory. Check the path."
            )
        candidates = [self.extra_directory, self.root / "conf", get_template_root() / "conf"]
        return list(dict.fromkeys(path.resolve() for path in candidates if path and path.is_dir()))

    @property
    def flags(self) -> tuple[str, ...]:
        """The command-line flags that select this search path."""
        flags = []
        if self.extra_directory:
            flags.append(f"--config-dir={self.extra_directory}")
        if self.name != DEFAULT_CONFIG_NAME:
            flags.append(f"--config-name={self.name}")
        return tuple(flags)

    def list_group_options(self) -> dict[str, list[str]]:
        """Return the sorted options of each config group, except Hydra's own groups."""
        option_paths = {
            path.relative_to(directory)
            for directory in self.directories
            for path in directory.glob("*/**/*.yaml")
        }
        options: dict[str, list[str]] = {}
        for group, *segments in sorted(path.with_suffix("").parts for path in option_paths):
            options.setdefault(group, []).append("/".join(segments))
        options.pop("hydra", None)
        return options
