import math

import pytest
import torch
from safetensors.torch import load, save

from hypnod.models.multiview import flows
from hypnod.models.multiview.imputer import seeded
from hypnod.models.multiview.macf import Macf, MacfSettings

CONTEXT = 3


def macf_flow(dim, base):
    return Macf([dim, 2], MacfSettings(hidden=CONTEXT, blocks=2, base=base)).flows[0]


def around(dim, *transforms):
    return flows.Flow(CONTEXT, [flows.LuLinear(dim), *transforms], flows.Gaussian())


FLOWS = {
    "lu": lambda d: around(d),
    "coupling": lambda d: around(d, flows.Coupling(d, 4)),
    "reverse": lambda d: around(d, flows.Reverse()),
    "leaky_relu": lambda d: around(d, flows.LeakyRelu(d)),
    "mixture": lambda d: flows.Flow(CONTEXT, [], flows.AutoregressiveMixture(d, 4, 3)),
    "macf_gaussian": lambda d: macf_flow(d, "gaussian"),
    "macf_mixture": lambda d: macf_flow(d, "mixture"),
}


def scrambled(module):
    """Away from the identity at which every flow starts."""
    with torch.no_grad():
        for parameter in module.double().parameters():
            parameter += 0.3 * torch.randn_like(parameter)
    return module


@pytest.mark.parametrize("dim", [1, 2, 5])
@pytest.mark.parametrize("name", FLOWS)
def test_a_flow_inverts_and_has_exact_densities_and_gradients(name, dim):
    with seeded(0):
        flow, fresh = scrambled(FLOWS[name](dim)), FLOWS[name](dim).double()
        x = torch.randn(2, 4, dim, dtype=torch.float64)
        context = torch.randn(4, CONTEXT, dtype=torch.float64)
    conditions = flow.condition(context)
    z, log_det = flow.encode(x, conditions)
    torch.testing.assert_close(flow.decode(z, conditions), x, atol=1e-10, rtol=0)

    def log_det_by_autograd(function):
        jacobian = torch.autograd.functional.jacobian(lambda x: function(x).sum((0, 1)), x)
        return jacobian.permute(1, 2, 0, 3).slogdet()[1]

    torch.testing.assert_close(
        log_det, log_det_by_autograd(lambda x: flow.encode(x, conditions)[0])
    )
    # Samples have the density that the flow reports, whatever its base.
    stretch = log_det_by_autograd(lambda noise: flow.sample(noise, context))
    density = flow.log_density(flow.sample(x, context), context)
    expected = flows.normal_log_density(x).sum(-1) - stretch
    torch.testing.assert_close(density, expected, atol=1e-4, rtol=0)

    own = [p for key, p in flow.named_parameters() if p.numel() and not key.startswith("context")]
    for output in flow.log_density(x, context), flow.sample(x, context):
        assert all(gradient.any() for gradient in torch.autograd.grad(output.sum(), own))

    fresh.load_state_dict(load(save(flow.state_dict())))
    assert torch.equal(fresh.log_density(x, context), flow.log_density(x, context))


@pytest.mark.parametrize("base", ["gaussian", "mixture"])
@pytest.mark.parametrize("given", [False, True])
def test_a_view_s_density_integrates_to_one(base, given):
    with seeded(1):
        macf = scrambled(Macf([1, 2], MacfSettings(hidden=4, base=base)))
    grid = torch.linspace(-8, 8, 8001, dtype=torch.float64).sinh()
    views = [grid[:, None], torch.ones(len(grid), 2, dtype=torch.float64)]
    density = macf.log_likelihood(0, views, torch.full((len(grid), 2), given)).exp()
    assert math.isclose(torch.trapezoid(density, grid).item(), 1, abs_tol=1e-4)
