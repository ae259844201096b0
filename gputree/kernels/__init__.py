"""What the back ends have in common: the protocol, the array layouts and the choice of device."""

from pathlib import Path

# Installed, ``cpu`` and ``cuda`` are folders of this package. In a checkout they stand at the top.
_checkout = Path(__file__).parents[2]
if (_checkout / "pyproject.toml").exists() and (_checkout / "kernels" / "cpu").is_dir():
    __path__.append(str(_checkout / "kernels"))
