"""The models that come with the package."""

from pathlib import Path

_INSTALLED = Path(__file__).with_name("shipped_files")
FOLDER = _INSTALLED if _INSTALLED.is_dir() else Path(__file__).parents[3] / "models"


def shipped_models() -> dict[str, Path]:
    return dict(sorted((path.stem, path) for path in FOLDER.glob("*.safetensors")))
