"""An estimator's parameters are the options of `Config` that apply to its scenario."""

import os
from collections.abc import Callable, Mapping
from difflib import get_close_matches
from inspect import Parameter, Signature
from typing import Any, TypeVar

import numpy as np
from pydantic import BaseModel, ValidationError

from cellsvm.errors import DataError
from cellsvm.table.spelling import text_of
from cellsvm_schema.config import APPLIES_TO, Config, Scenario

Checked = TypeVar("Checked", bound=BaseModel)
SEEDS = 2**31 - 1
LABEL_OPTIONS = {"normal_class", "positive_class", "label"}


def defaults_of(scenario: Scenario) -> dict[str, Any]:
    return {
        name: field.default
        for name, field in Config.model_fields.items()
        if name != "scenario" and scenario in APPLIES_TO.get(name, {scenario})
    }


def described(scenario: Scenario) -> str:
    """The docstring's section on parameters."""
    entries = (
        f"{name} : default={default!r}\n    {Config.model_fields[name].description}"
        for name, default in defaults_of(scenario).items()
    )
    return "\n".join(["Parameters", "----------", *entries])


def constructor_for(scenario: Scenario) -> Callable[..., None]:
    """An `__init__` with the explicit signature that scikit-learn reads."""
    defaults = defaults_of(scenario)

    def __init__(self: Any, **options: Any) -> None:
        for name in options.keys() - defaults.keys():
            nearest = get_close_matches(name, defaults, 1)
            advice = f"Did you mean {nearest[0]!r}?" if nearest else f"It takes {', '.join(defaults)}."
            raise TypeError(f"{type(self).__name__} has no parameter {name!r}. {advice}")
        vars(self).update(defaults | options)

    keywords = (Parameter(name, Parameter.KEYWORD_ONLY, default=value) for name, value in defaults.items())
    vars(__init__)["__signature__"] = Signature([Parameter("self", Parameter.POSITIONAL_ONLY), *keywords])
    return __init__


def config_of(estimator: object, scenario: Scenario) -> Config:
    options = {name: plain(getattr(estimator, name)) for name in defaults_of(scenario)}
    options["n_jobs"] = threads_of(options["n_jobs"])
    if isinstance(options.get("levels"), float):
        options["levels"] = [options["levels"]]
    return checked(Config, {**options, "scenario": scenario})


def checked(kind: type[Checked], given: Mapping[str, Any]) -> Checked:
    options = {name: _for_engine(name, plain(value)) for name, value in given.items()}
    try:
        return kind.model_validate(options)
    except ValidationError as error:
        problems = error.errors()
    if not problems[0]["loc"]:
        raise DataError(problems[0]["msg"].removeprefix("Value error, "))
    name = str(problems[0]["loc"][0])
    rules = dict.fromkeys(
        problem["msg"].removeprefix("Input should be ") for problem in problems if problem["loc"][0] == name
    )
    if problems[0]["type"] == "extra_forbidden":
        raise DataError(f"There is no option {name!r}. Use {', '.join(kind.model_fields)}.")
    raise DataError(f"{name}={options.get(name)!r} is not allowed. It should be {'; or '.join(rules)}.")


def plain(value: Any) -> Any:
    """With Python's own numbers and lists in place of NumPy's. A map's keys are labels, spelt out."""
    if isinstance(value, Mapping):
        return {text_of(plain(key)): plain(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple | range):
        return tuple(map(plain, value))
    return value.tolist() if hasattr(value, "tolist") else value


def threads_of(n_jobs: Any) -> Any:
    """joblib's convention: -1 is every core, -2 all but one."""
    if isinstance(n_jobs, int | np.integer) and n_jobs < 0:
        return None if n_jobs == -1 else max((os.cpu_count() or 1) + 1 + int(n_jobs), 1)
    return n_jobs


def _for_engine(name: str, value: Any) -> Any:
    if name == "random_state":
        return _seed(value)
    return text_of(value) if name in LABEL_OPTIONS and value is not None else value


def _seed(random_state: Any) -> Any:
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(SEEDS))
    if random_state is None or isinstance(random_state, np.random.RandomState):
        return int((random_state or np.random).randint(SEEDS))
    return random_state
