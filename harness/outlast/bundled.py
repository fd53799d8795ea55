"""Where the arms, scenarios and provider profiles that ship with Outlast are."""

from pathlib import Path

_PACKAGE = Path(__file__).parent


def _shipped(folder: str) -> Path:
    # A wheel holds these inside the package; a checkout keeps them at its root.
    inside = _PACKAGE / folder
    return inside if inside.is_dir() else _PACKAGE.parent.parent / folder


def arms() -> dict[str, Path]:
    return {path.stem.replace("_", "-"): path for path in sorted(_shipped("arms").glob("*.py"))}


def scenarios() -> dict[str, Path]:
    return {path.stem: path for path in sorted(_shipped("scenarios").glob("*.yaml"))}


def providers() -> dict[str, Path]:
    return {
        path.stem: path for path in sorted((_PACKAGE / "llm/providers/profiles").glob("*.yaml"))
    }


def templates() -> tuple[Path, Path]:
    """The scenario and the arm that `outlast init` copies."""
    return _PACKAGE / "templates/my-scenario.yaml", _PACKAGE / "templates/my_arm.py"
