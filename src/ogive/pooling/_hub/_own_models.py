"""Which of a hub's models are its own ensembles and baselines, and so no members of a pool."""

import re
from pathlib import Path
from typing import Any

import yaml

_MOST_METADATA_BYTES = 1 << 20


def own_models(hub: Path, admin: dict[str, Any], models: list[str], notes: list[str]) -> list[str]:
    """The models that are built from the hub's others, and all those of the hub's own team."""
    repository, declared = admin.get("repository"), admin.get("hub_models") or ()
    title = f"{admin.get('name')} {repository.get('name') if isinstance(repository, dict) else ''}"
    words = set(re.findall(r"\w+", title.casefold()))
    teams = {str(each.get("team_abbr")).casefold() for each in declared if isinstance(each, dict)}
    flagged = set()
    for model in models:
        about, (team, _, name) = _metadata(hub, model, notes), model.casefold().partition("-")
        role = about.get("team_model_designation", "")
        if about.get("ensemble_of_hub_models") in ("true", "yes") or role == "ensemble":
            flagged.add(model)
        is_ensemble = model in flagged or "ensemble" in model.casefold()
        of_the_hub = team in words or team.endswith("hub") or name.startswith("hub")
        if role.startswith("hub") or (is_ensemble and of_the_hub):
            teams.add(team)
    return [
        model for model in models if model in flagged or model.casefold().partition("-")[0] in teams
    ]


def _metadata(hub: Path, model: str, notes: list[str]) -> dict[str, str]:
    """The fields of a model's metadata that hold one value, in lower case."""
    for path in (hub / "model-metadata" / f"{model}{suffix}" for suffix in (".yml", ".yaml")):
        if path.is_file():
            try:
                with path.open("rb") as file:
                    # This loader builds nothing but text, lists and dicts.
                    about = yaml.load(file.read(_MOST_METADATA_BYTES), yaml.BaseLoader)
                return {key: each.casefold() for key, each in about.items() if type(each) is str}
            except (yaml.YAMLError, AttributeError, RecursionError):
                notes.append(f"Ignored {path.relative_to(hub)}, which is no valid metadata.")
    return {}
