"""Evaluation of arithmetic on input columns."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from slopelab.data.arrays import Array
from slopelab.formula import Instruction

FUNCTIONS: dict[str, np.ufunc] = {
    "log": np.log,
    "log1p": np.log1p,
    "sqrt": np.sqrt,
    "exp": np.exp,
    "abs": np.abs,
}
COMPARISONS: dict[str, np.ufunc] = {
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
    "==": np.equal,
    "!=": np.not_equal,
}
OPERATIONS: dict[str, np.ufunc] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "^": np.power,
    "negative": np.negative,
    **COMPARISONS,
    **FUNCTIONS,
}


@dataclass(frozen=True)
class Expression:
    """Postfix instructions, the input that each "input" instruction reads, and the source text."""

    instructions: tuple[Instruction, ...]
    input_indices: tuple[int, ...]
    text: str = field(compare=False)

    def __post_init__(self) -> None:
        """Raise `ValueError` for a malformed program, which only a corrupt file can hold."""
        depth = 0
        operations = [instruction.operation for instruction in self.instructions]
        for operation in operations:
            depth += 1 if operation in ("input", "number") else 1 - OPERATIONS[operation].nin
            if depth < 1:
                break
        if depth != 1 or not 0 < operations.count("input") == len(self.input_indices):
            raise ValueError(f"The instructions of {self.text} do not match their operands")

    @property
    def compared_input_indices(self) -> set[int]:
        """The inputs that occur in an operand of a comparison."""
        compared: set[int] = set()
        stack: list[set[int]] = []
        indices = iter(self.input_indices)
        for instruction in self.instructions:
            if ufunc := OPERATIONS.get(instruction.operation):
                stack[-ufunc.nin :] = [set().union(*stack[-ufunc.nin :])]
                if instruction.operation in COMPARISONS:
                    compared |= stack[-1]
            else:
                stack.append({next(indices)} if instruction.operation == "input" else set())
        return compared

    @np.errstate(all="ignore")
    def evaluate(self, columns: Sequence[Array]) -> Array:
        """Return the value in each row. `columns` has an array for each of `input_indices`."""
        stack: list[Array] = []
        remaining_columns = iter(columns)
        for instruction in self.instructions:
            if ufunc := OPERATIONS.get(instruction.operation):
                operands = stack[-ufunc.nin :]
                result = ufunc(*operands)
                if instruction.operation in COMPARISONS:  # NaN must propagate, and not become 0
                    result = np.where(np.isnan(operands[0]) | np.isnan(operands[1]), np.nan, result)
                stack[-ufunc.nin :] = [result]
            else:
                is_input = instruction.operation == "input"
                value = next(remaining_columns) if is_input else instruction.value
                stack.append(np.asarray(value, float))
        return stack[0]
