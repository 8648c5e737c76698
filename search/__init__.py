"""Searching for better ways to compile. These names are all that a new algorithm needs."""

from cgray.compilers.parameters import Choice, Flag, Integer
from cgray.compilers.recipe import Inlining, Recipe
from cgray.evaluation.outcomes import Evaluation
from search.algorithm import Algorithm, Problem

__all__ = ["Algorithm", "Choice", "Evaluation", "Flag", "Inlining", "Integer", "Problem", "Recipe"]
