"""The models that come with the package."""

from pathlib import Path

_INSTALLED = Path(__file__).with_name("models")
FOLDER = _INSTALLED if _INSTALLED.is_dir() else Path(__file__).parents[2] / "models"


def shipped_models() -> dict[str, Path]:
    return dict(sorted((path.stem, path) for path in FOLDER.glob("*.safetensors")))
