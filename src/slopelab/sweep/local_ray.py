"""The environment of a local Ray cluster, for a sweep that gives no cluster address."""

import os
import site
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from omegaconf import DictConfig, OmegaConf


def needs_local_ray(launcher: DictConfig) -> bool:
    """Return whether the launcher is Ray and will start its own cluster."""
    return "ray" in launcher and not has_cluster_address(launcher)


def has_cluster_address(launcher: DictConfig) -> bool:
    """Return whether the launcher is Ray and will connect to an existing cluster."""
    address = OmegaConf.select(launcher, "ray.init.address") or os.environ.get("RAY_ADDRESS")
    return "ray" in launcher and address not in (None, "", "local")


@contextmanager
def restrict_ray_to_loopback(home_directory: Path) -> Iterator[None]:
    """Set environment variables under which a new Ray cluster makes no external connection.

    Even with usage statistics disabled, Ray queries cloud metadata servers unless its home
    directory has a cluster file. So `home_directory` is given one and replaces HOME.
    """
    (home_directory / "ray_bootstrap_config.yaml").write_text("{}\n")
    variables = {
        "HOME": str(home_directory),
        "USERPROFILE": str(home_directory),
        "PYTHONUSERBASE": site.getuserbase(),
        "RAY_ADDRESS": "local",
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on any system, this means loopback only
    }
    previous_values = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            del os.environ[name]
        os.environ.update(previous_values)
