"""The normal approximation of all effects given the parameters, which the kernel samples against."""

import numpy as np

from bayesreg.design.values import Floats
from bayesreg.model.approximation import Mode
from bayesreg.model.layout import Inputs, Layout
from bayesreg.sampling.group_conditioning import GroupConditioner
from bayesreg.sampling.kernel import BoundKernel, Kernel
from bayesreg.sampling.scaled_conditioning import ScaledConditioner


class Conditioner:
    """Of all effects: scaled parameters, and then those of groups given them."""

    def __init__(self, layout: Layout, kernel: Kernel, shears: bool = True) -> None:
        self.layout, self.kernel = layout, kernel
        self._scaled = ScaledConditioner(layout, kernel, shears) if layout.scaled else None
        self._groups = GroupConditioner(layout, kernel) if layout.groups else None

    def condition(self, inputs: Inputs, mode: Mode, effects: list[Floats]) -> Inputs:
        """Inputs under which a position of zero gives the effects' mode.

        `inputs` are the layout's, with coordinates that put the parameters at the mode's mean. The
        search starts from its conditioning, and from the groups' `effects`.
        """
        found, values = {}, mode.mean
        if self._scaled:
            found = self._scaled.condition(inputs | mode.conditioning, mode)
            found = found or self._scaled.condition(inputs, mode)
        if self._scaled and self._groups:
            bound = BoundKernel(self.kernel, inputs | found, {"values": len(values)})
            bound(np.zeros(self.layout.size))
            values = self.layout.differenced(bound.outputs["values"])
        return found | (
            self._groups.condition(inputs | found, values, effects) if self._groups else {}
        )
