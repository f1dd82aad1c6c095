"""Training through a parameter server, which is rank 0. This needs PyTorch.

A sleep stands for GPU time. It makes a step's computing last twice as long as one worker's transfer.
"""

import runpy
import statistics
import time
from collections.abc import Callable

import torch
import torch._dynamo  # Or else each job's optimizer would import it, which takes seconds.
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from braid.torch import gssp
from braidlab import build
from braidlab.clock import machine_time
from braidlab.host import Json

_FLOAT_BYTES = 4
_BATCH = 32
_TIMED_TRANSFERS = 5
# By then the groups have fallen into their turns.
_WARM_UP_STEPS = 2

_load_digits = runpy.run_path(str(build.SOURCE_DIR / "examples/train_digits.py"))["load_data"]


def _transfer_s(model: nn.Module) -> float:
    """For rank 1 to send the model's bytes to the server and get them back, on an idle network."""
    data = parameters_to_vector(model.parameters()).detach()
    times = []
    for _ in range(1 + _TIMED_TRANSFERS):
        start = time.monotonic()
        if dist.get_rank() == 0:
            dist.recv(data, 1)
            dist.send(data, 1)
        elif dist.get_rank() == 1:
            dist.send(data, 0)
            dist.recv(data, 0)
        times.append(time.monotonic() - start)
    median = torch.tensor(statistics.median(times[1:]))
    dist.broadcast(median, src=1)
    return float(median)


def _work(model: nn.Module, loss: Callable[[], Tensor], steps: int, computing_s: float) -> list[float]:
    """Returns when the first step began, and when each ended."""
    with gssp.Worker(model) as worker:
        times = [machine_time()]
        for _ in range(steps):
            loss().backward()
            time.sleep(max(times[-1] + computing_s - machine_time(), 0))
            worker.step()
            times.append(machine_time())
    return times


def pace(size: int, steps: int, mode: Json) -> Json:
    """Each worker's steps per second. The result must hold every gradient exactly once."""
    weights = nn.Parameter(torch.zeros(size // _FLOAT_BYTES))
    model = nn.ParameterList([weights])
    pattern = torch.arange(len(weights)).remainder(1009).float()
    workers, all_steps = dist.get_world_size() - 1, _WARM_UP_STEPS + steps
    computing_s = 2 * _transfer_s(model)
    result = {}
    if (rank := dist.get_rank()) == 0:
        gssp.serve(model, torch.optim.SGD([weights], lr=workers), **mode)
    else:
        times = _work(model, lambda: -rank * weights.dot(pattern), all_steps, computing_s)
        result["steps_per_s"] = steps / (times[-1] - times[_WARM_UP_STEPS])
    if not torch.equal(weights, pattern * all_steps * sum(range(workers + 1))):
        raise AssertionError(f"rank {rank} ended with weights that are not the sum of all gradients")
    return result


def time_to_accuracy(accuracy: float, adam: Json, seed: int, steps: int, mode: Json) -> Json:
    """From the first step to the first update after which the server's weights reach `accuracy`."""
    training, held_out = _load_digits()
    torch.manual_seed(seed)
    model = nn.Sequential(nn.Linear(64, 256), nn.ReLU(), nn.Linear(256, 256), nn.ReLU(), nn.Linear(256, 10))
    computing_s = 2 * _transfer_s(model)
    history: list[tuple[float, Tensor]] = []
    began = torch.tensor(torch.inf, dtype=torch.float64)

    def record(*_: object) -> None:
        """Judging the weights now would hold up the workers."""
        history.append((machine_time(), parameters_to_vector(model.parameters()).detach()))

    def loss() -> Tensor:
        images, labels = training[torch.randperm(len(training))[:_BATCH]]
        return nn.functional.cross_entropy(model(images), labels)

    if dist.get_rank() == 0:
        optimizer = torch.optim.Adam(model.parameters(), **adam)
        optimizer.register_step_post_hook(record)
        gssp.serve(model, optimizer, **mode)
    else:
        torch.manual_seed(seed * dist.get_world_size() + dist.get_rank())
        began.fill_(_work(model, loss, steps, computing_s)[0])
    dist.all_reduce(began, dist.ReduceOp.MIN)
    if dist.get_rank() != 0:
        return {}

    images, labels = held_out.tensors
    for moment, weights in history:
        vector_to_parameters(weights, model.parameters())
        if (model(images).argmax(dim=1) == labels).float().mean() >= accuracy:
            return {"seconds": moment - began.item()}
    raise AssertionError(f"the held-out accuracy did not reach {accuracy} in {steps} steps")
