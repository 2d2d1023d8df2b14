"""The ways of training SAIL, by the name that users give."""

from models.paper.model import PAPER
from models.recipe import Recipe
from models.sail.training import SAIL

RECIPES: dict[str, Recipe] = {"default": SAIL, "paper": PAPER}
