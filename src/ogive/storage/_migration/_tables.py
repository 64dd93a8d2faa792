"""How format 1's table models and bases become format 2's."""

from ogive.storage._migration._rules import Rule

RULES: dict[str, Rule] = {}
