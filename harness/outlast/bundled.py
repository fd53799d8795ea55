"""Finds the arms, agents, scenarios, provider profiles and templates that ship with Outlast."""

from pathlib import Path

_PACKAGE = Path(__file__).parent


def _bundled_folder(folder: str) -> Path:
    # A wheel holds these inside the package; a checkout keeps them at its root.
    inside = _PACKAGE / folder
    return inside if inside.is_dir() else _PACKAGE.parent.parent / folder


def arms() -> dict[str, Path]:
    """Return the file of each bundled arm, by the name that --arm takes."""
    return {
        path.stem.replace("_", "-"): path for path in sorted(_bundled_folder("arms").glob("*.py"))
    }


def agents() -> dict[str, Path]:
    """Return the program file of each bundled real agent, by the name that --arm takes."""
    return {path.stem: path for path in sorted(_bundled_folder("agents").glob("*.yaml"))}


def scenarios() -> dict[str, Path]:
    """Return the file of each bundled scenario, by its name."""
    return {path.stem: path for path in sorted(_bundled_folder("scenarios").glob("*.yaml"))}


def providers() -> dict[str, Path]:
    """Return the file of each bundled profile, by the name that --provider takes."""
    return {
        path.stem: path for path in sorted((_PACKAGE / "llm/providers/profiles").glob("*.yaml"))
    }


def templates(kind: str = "python") -> list[Path]:
    """Return the files that `outlast init` copies: a scenario, an arm, and any script of that."""
    arm_files = ["my_arm.py"] if kind == "python" else [f"my-{kind}.yaml", f"my_{kind}.py"]
    return [_PACKAGE / "templates" / name for name in ("my-scenario.yaml", *arm_files)]
