"""The typed keywords agree with the settings that `fit` validates at run time."""

import dataclasses
import inspect
import re
from typing import Literal, TypeAliasType, get_args, get_origin, get_type_hints

import pytest

import slopelab
from slopelab import sklearn
from slopelab.api import typing as api_typing
from slopelab.descent.optimizers import OPTIMIZERS
from slopelab.experiment.settings import SETTING_KEYS, SETTING_SECTIONS, ExperimentSettings
from slopelab.features.encodings import ENCODINGS
from slopelab.models.losses import LOSSES
from slopelab.models.penalties import PENALTIES

SETTING_TYPES = get_type_hints(api_typing.FitSettings)
COMPONENTS = [
    ("encoding", api_typing.EncodingOptions, ENCODINGS),
    ("loss", api_typing.LossOptions, LOSSES),
    ("penalty", api_typing.PenaltyOptions, PENALTIES),
    ("optimizer", api_typing.OptimizerOptions, OPTIMIZERS),
]


def collect_literals(annotation):
    if isinstance(annotation, TypeAliasType):
        return collect_literals(annotation.__value__)
    if get_origin(annotation) is Literal:
        return set(get_args(annotation))
    return {value for member in get_args(annotation) for value in collect_literals(member)}


def get_fields(*classes):
    return {field.name: field for cls in classes for field in dataclasses.fields(cls)}


def get_documented_parameters(function):
    declarations = re.findall(r"^\**([\w, ]+?)(?: : .*)?$", inspect.getdoc(function), re.MULTILINE)
    return {name for declaration in declarations for name in declaration.split(", ")}


def test_fit_settings_has_every_setting():
    assert set(SETTING_TYPES) == set(SETTING_KEYS)


@pytest.mark.parametrize(("key", "options_type", "registry"), COMPONENTS)
def test_component_literal_has_every_registered_name(key, options_type, registry):
    assert collect_literals(SETTING_TYPES[key]) == set(registry)
    assert collect_literals(get_type_hints(options_type)["name"]) == set(registry)


@pytest.mark.parametrize(("key", "options_type", "registry"), COMPONENTS)
def test_component_options_has_every_field(key, options_type, registry):
    assert set(get_type_hints(options_type)) == set(get_fields(*registry.values()))


def test_stop_options_has_every_field():
    stop_rules = ExperimentSettings().descent.stop
    assert set(get_type_hints(api_typing.StopOptions)) == set(get_fields(stop_rules))


@pytest.mark.parametrize("key", ["scaling", "target", "errors"])
def test_choice_literal_matches_the_constraint(key):
    (constraint,) = get_fields(*SETTING_SECTIONS)[key].metadata.values()
    choices = set(re.findall(r"\w+", constraint.description)) - {"one", "of", "or"}
    assert collect_literals(SETTING_TYPES[key]) == choices


def test_fit_docstring_describes_every_setting():
    assert set(SETTING_KEYS) - get_documented_parameters(slopelab.fit) == set()


@pytest.mark.parametrize(
    "function",
    [
        slopelab.fit,
        slopelab.load_model,
        slopelab.forecast,
        slopelab.backtest,
        sklearn.GradientDescentRegressor,
        sklearn.GradientDescentClassifier,
        sklearn.DateEncoder,
    ],
)
def test_docstring_describes_every_parameter(function):
    parameters = set(inspect.signature(function).parameters)
    assert parameters - get_documented_parameters(function) == set()


def test_dir_lists_the_lazily_imported_names():
    assert set(slopelab.__all__) <= set(dir(slopelab))
