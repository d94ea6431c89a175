"""Editors and documentation tools read the signature of every public function and method."""

import inspect

import pytest

import bayesreg as br


@pytest.mark.parametrize("name", [x for x in br.__all__ if callable(getattr(br, x))])
def test_a_public_signature_can_be_read(name):
    public = getattr(br, name)
    members = inspect.getmembers(public, inspect.isfunction) if inspect.isclass(public) else []
    methods = [method for member_name, method in members if not member_name.startswith("_")]
    for function in methods if inspect.isclass(public) else [public]:
        assert isinstance(inspect.signature(function), inspect.Signature)
