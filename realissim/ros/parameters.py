"""ROS parameters from a pydantic model, whose fields declare each one's default, range and description."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from rcl_interfaces.msg import FloatingPointRange, IntegerRange, ParameterDescriptor, SetParametersResult
from rclpy.node import Node
from rclpy.parameter import Parameter

from realissim.errors import UserError

Model = TypeVar("Model", bound=BaseModel)


def declare(node: Node, defaults: Model, apply: Callable[[Model], None]) -> None:
    """Calls `apply` with the values given at the start, and again at each valid change."""
    model = type(defaults)
    schema = model.model_json_schema()["properties"]
    # Dynamic typing lets `rate:=60` stand for 60.0; the model checks the types.
    loose = ParameterDescriptor(dynamic_typing=True)
    given = {name: node.declare_parameter(name, value, loose).value for name, value in defaults.model_dump().items()}
    current = validated(defaults, given)
    for name, value in current.model_dump().items():
        node.set_parameters([Parameter(name, value=value)])
        node.set_descriptor(name, _descriptor(schema[name]))
    apply(current)

    def on_set(parameters: list[Parameter]) -> SetParametersResult:
        nonlocal current
        if changes := {item.name: item.value for item in parameters if item.name in schema}:
            try:
                current = validated(current, changes)
            except UserError as error:
                return SetParametersResult(successful=False, reason=str(error))
            apply(current)
        return SetParametersResult(successful=True)

    node.add_on_set_parameters_callback(on_set)


def validated(values: Model, changes: Mapping[str, Any]) -> Model:
    try:
        return type(values).model_validate({**values.model_dump(), **changes}, strict=True)
    except ValidationError as error:
        first = error.errors()[0]
        name = ".".join(map(str, first["loc"]))
        raise UserError(f"The parameter {name} cannot be {first['input']!r}: {first['msg'].lower()}.") from None


def _descriptor(field: Mapping[str, Any]) -> ParameterDescriptor:
    descriptor = ParameterDescriptor(
        description=field.get("description", ""), read_only=field.get("readOnly", False), dynamic_typing=True
    )
    low, high = (field.get(bound, field.get(f"exclusive{bound.title()}")) for bound in ("minimum", "maximum"))
    if low is not None or high is not None:
        low, high = -sys.maxsize if low is None else low, sys.maxsize if high is None else high
        if field.get("type") == "integer":
            descriptor.integer_range = [IntegerRange(from_value=int(low), to_value=int(high), step=1)]
        else:
            descriptor.floating_point_range = [FloatingPointRange(from_value=float(low), to_value=float(high))]
    return descriptor
