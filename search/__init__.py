"""Searching for pass sequences. These names are all that a new algorithm needs."""

from cgray.compilers.recipe import Inlining, Recipe
from cgray.evaluation.outcomes import Evaluation
from search.algorithm import Algorithm, Problem

__all__ = ["Algorithm", "Evaluation", "Inlining", "Problem", "Recipe"]
