"""Model formulas such as `log(wage) ~ educ + exper^2`. No part of a formula is ever executed.

`tokenizer` and `parser` turn the text into the expression tree of `tree`. `variables` interprets
the subtrees that denote one variable, `expressions` compiles the arithmetic in them, and
`expansion` applies the term operators.
"""

from slopelab.formula.expressions import Instruction
from slopelab.formula.formula import Formula, find_reference_index, parse_formula
from slopelab.formula.variables import Variable

__all__ = ["Formula", "Instruction", "Variable", "find_reference_index", "parse_formula"]
