"""A seeded generator of all-pairs covering arrays with constraints."""

import random
from itertools import combinations

CANDIDATE_COUNT = 5


def list_pairs(case):
    return set(combinations(sorted(case.items(), key=lambda item: item[0]), 2))


def generate_cases(factors, is_valid, seed=0):
    """Cases that together contain every pair of values that `is_valid` accepts.

    `factors` maps each name to its values. `is_valid` takes a partial case, and every partial
    case that it accepts must have a valid completion.
    """
    generator = random.Random(seed)
    pairs = [
        ((first, first_value), (second, second_value))
        for first, second in combinations(sorted(factors), 2)
        for first_value in factors[first]
        for second_value in factors[second]
    ]
    uncovered = dict.fromkeys(pair for pair in pairs if is_valid(dict(pair)))

    def count_new_pairs(case, item):
        return sum(
            (item, other) in uncovered or (other, item) in uncovered for other in case.items()
        )

    def build_candidate():
        case = dict(generator.choice(list(uncovered)))
        for name in generator.sample(list(factors), len(factors)):
            if name not in case:
                values = [value for value in factors[name] if is_valid(case | {name: value})]
                generator.shuffle(values)
                case[name] = max(values, key=lambda value: count_new_pairs(case, (name, value)))
        return case

    cases = []
    while uncovered:
        candidates = [build_candidate() for _ in range(CANDIDATE_COUNT)]
        cases.append(max(candidates, key=lambda case: len(list_pairs(case) & uncovered.keys())))
        for pair in list_pairs(cases[-1]):
            uncovered.pop(pair, None)
    return cases
