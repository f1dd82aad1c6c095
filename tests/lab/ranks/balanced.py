"""One rank of three, which runs the checks of braid.torch.stragglers that the arguments name."""

import copy
import math
import os
import signal
import sys
import time
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import allreduce_hook
from torch.distributed.algorithms.ddp_comm_hooks.powerSGD_hook import PowerSGDState, powerSGD_hook
from torch.nn.parallel import DistributedDataParallel

from braid.torch.stragglers import Balancer, Monitor

dist.init_process_group("braid", timeout=timedelta(seconds=90))
torch.set_default_dtype(torch.float64)
RANK, SIZE = dist.get_rank(), dist.get_world_size()
EQUAL_RATES = [[1e9] * SIZE] * SIZE


class Clock:
    """Replaces the clock that steps are timed by, so that no verdict depends on this machine's load."""

    seconds = 0.0

    def __enter__(self):
        self.real = time.perf_counter
        time.perf_counter = lambda: self.seconds
        return self

    def __exit__(self, *_):
        time.perf_counter = self.real


def new_model():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(8, 32), nn.Tanh(), nn.Linear(32, 3))


def everyones(value, group=None):
    values = [None] * dist.get_world_size(group)
    dist.all_gather_object(values, value, group)
    return values


def train_beside_one_process(model, lengths, micro_batch_s, **options):
    """Returns the balancer and each step's shares, having checked each step's samples, loss and weights."""
    alone = copy.deepcopy(model)
    optimizers = [torch.optim.AdamW(each.parameters(), lr=0.01) for each in (model, alone)]
    balancer = Balancer(model, 4, **options)
    clock, seen, shares = Clock(), [], []

    def loss_of(inputs, labels, numbers):
        seen.extend(numbers.tolist())
        clock.seconds += micro_batch_s(len(shares))
        return nn.functional.cross_entropy(model(inputs), labels)

    for length in lengths:
        inputs, labels = torch.randn(length, 8), torch.randint(3, (length,))
        seen.clear()
        with clock:
            loss = balancer.backward(loss_of, inputs, labels, torch.arange(length))
        shares.append(balancer.shares)
        seen_by_rank = everyones(seen, options.get("process_group"))
        assert sorted(number for each in seen_by_rank for number in each) == list(range(length))
        expected = nn.functional.cross_entropy(alone(inputs), labels)
        expected.backward()
        assert loss == pytest.approx(expected.item())
        for ours, theirs in zip(model.parameters(), alone.parameters(), strict=True):
            torch.testing.assert_close(ours.grad, theirs.grad)
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()
    torch.testing.assert_close(model.state_dict(), alone.state_dict())
    return balancer, shares


def a_slow_rank_gets_less_and_is_named():
    balancer, shares = train_beside_one_process(new_model(), [56] * 8, lambda _: 3 if RANK == 1 else 1)
    assert (shares[0], shares[-1]) == ((5, 5, 4), (6, 2, 6))
    report = balancer.report(EQUAL_RATES)
    assert report.slow_ranks == (1,)
    assert report.ranks[1].slowdown == pytest.approx(3)
    assert "slow rank: 1 (on b) takes 3.0x as long" in str(report)


def ragged_and_tiny_batches():
    lengths = [53, 54, 55, 1, 5, 9, 57, 3]
    _, shares = train_beside_one_process(new_model(), lengths, lambda _: 1 + RANK, bucket_cap_mb=1e-4)
    assert list(map(sum, shares)) == [math.ceil(length / 4) for length in lengths]


def a_very_slow_rank_idles_until_it_recovers():
    def micro_batch_s(step):
        return 8 if RANK == 0 and step < 5 else 1

    _, shares = train_beside_one_process(new_model(), [47] * 34, micro_batch_s)
    assert shares[2:20] == [(0, 6, 6)] * 18
    assert shares[-1] == (4, 4, 4)


def unused_parameters_stay_without_gradients():
    model = new_model()
    model.register_parameter("unused", nn.Parameter(torch.ones(3)))
    options = {"find_unused_parameters": True, "gradient_as_bucket_view": True}
    _, shares = train_beside_one_process(model, [22] * 4, lambda _: 1000 if RANK == 2 else 1, **options)
    assert shares[-1] == (3, 3, 0)


def buffers_on_an_idle_rank():
    model = new_model()
    model.register_buffer("constant", torch.ones(3))
    _, shares = train_beside_one_process(model, [22] * 4, lambda _: 1000 if RANK == 1 else 1)
    assert shares[-1] == (3, 0, 3)


def running_statistics_go_on_while_the_first_rank_idles():
    model = nn.Sequential(nn.BatchNorm1d(8, momentum=1.0), nn.Linear(8, 3))
    balancer, clock = Balancer(model, 4), Clock()

    def loss_of(inputs):
        clock.seconds += 1000 if RANK == 0 else 1
        return model(inputs).sum()

    for step in range(6):
        with clock:
            balancer.backward(loss_of, torch.full((24, 8), float(step)))
        assert model[0].running_mean.tolist() == [step] * 8
    assert balancer.shares == (0, 3, 3)


def a_subgroup_on_gloo():
    group = dist.new_group([1, 2], backend="gloo")
    if RANK > 0:
        balancer, shares = train_beside_one_process(
            new_model(), [24] * 4, lambda _: RANK, process_group=group
        )
        assert shares[-1] == (4, 2)
        assert balancer.report([[1e9] * 2] * 2).slow_ranks == (1,)


def the_monitor_tells_computing_from_waiting():
    model, plain = (DistributedDataParallel(new_model(), bucket_cap_mb=1e-4) for _ in range(2))
    computing_s = [1, 1, 4][RANK]

    def hook(state, bucket):
        if bucket.is_last():  # Each rank ends the step 0.5 s after the slowest has computed.
            clock.seconds += 4.5 - computing_s
        return allreduce_hook(state, bucket)

    monitor = Monitor(model, hook=hook, state=dist.group.WORLD)
    with Clock() as clock:
        for _ in range(13):
            clock.seconds += computing_s
            inputs = torch.randn(SIZE, 5, 8)[RANK]
            for replica in (model, plain):
                replica(inputs).square().sum().backward()
    for ours, theirs in zip(model.parameters(), plain.parameters(), strict=True):
        torch.testing.assert_close(ours.grad, theirs.grad)
    report = monitor.report(EQUAL_RATES)
    times = [(each.host, each.computing_s, each.waiting_s, each.network_s) for each in report.ranks]
    assert times == [("a", 1, 3, 0.5), ("b", 1, 3, 0.5), ("c", 4, 0, 0.5)]
    assert (report.steps, report.slow_ranks, report.slow_links) == (10, (2,), ())
    assert everyones(report) == [report] * SIZE


def a_hook_that_chains_operations_gives_its_own_gradients():
    watched, plain = (DistributedDataParallel(new_model().float()) for _ in range(2))
    states = [PowerSGDState(None, start_powerSGD_iter=2) for _ in range(2)]
    monitor = Monitor(watched, hook=powerSGD_hook, state=states[0])
    plain.register_comm_hook(states[1], powerSGD_hook)
    for inputs in torch.randn(5, SIZE, 5, 8).float():
        for replica in (watched, plain):
            replica(inputs[RANK]).square().sum().backward()
    for ours, theirs in zip(watched.parameters(), plain.parameters(), strict=True):
        assert torch.equal(ours.grad, theirs.grad)
    assert monitor.report(EQUAL_RATES).steps == 4


def a_slow_cable_is_named():
    replica = DistributedDataParallel(nn.Linear(100, 100))
    monitor = Monitor(replica)
    for _ in range(3):
        replica(torch.ones(100)).sum().backward()
    report = monitor.report()
    assert [link.hosts for link in report.slow_links] == [("a", "c"), ("b", "c")], report
    assert "every slow link ends at c" in str(report)


def refusals():
    model, rows = new_model(), torch.ones(12, 8)

    def loss_of(rows):
        return model(rows).mean()

    def backward(*arguments, micro_batch_size=4):
        nonlocal model
        model = new_model()
        Balancer(model, micro_batch_size).backward(*arguments)

    for kind, text, action in [
        (TypeError, "needs a DistributedDataParallel", lambda: Monitor(model)),
        (TypeError, "pass the bare model", lambda: Balancer(DistributedDataParallel(new_model()), 4)),
        (ValueError, "above zero, not 0", lambda: Balancer(model, 0)),
        (ValueError, "static_graph", lambda: Balancer(model, 4, static_graph=True)),
        (ValueError, "no parameter", lambda: Balancer(nn.ReLU(), 4)),
        (RuntimeError, "before two steps", lambda: Balancer(new_model(), 4).report()),
        (TypeError, "one or more tensors", lambda: backward(loss_of, [1, 2])),
        (ValueError, r"\[12, 3\] rows", lambda: backward(loss_of, rows, rows[:3])),
        (ValueError, "empty", lambda: backward(loss_of, rows[:0])),
        (ValueError, r"not shape \[4, 3\]", lambda: backward(lambda rows: model(rows), rows)),
        (ValueError, "detached", lambda: backward(lambda rows: loss_of(rows).detach(), rows)),
        (RuntimeError, "find_unused_parameters", lambda: backward(lambda rows: model[0](rows).mean(), rows)),
        (ValueError, "rank 2 passed another batch", lambda: backward(loss_of, rows + (RANK == 2))),
        (ValueError, r"another batch \(11 samples\)", lambda: backward(loss_of, rows[RANK:])),
        (ValueError, "is 5 on rank 1", lambda: backward(loss_of, rows, micro_batch_size=4 + RANK)),
    ]:
        with pytest.raises(kind, match=text):
            action()


def a_death_is_an_error():
    model = new_model()
    balancer = Balancer(model, 4, bucket_cap_mb=1e-4)

    def step():
        balancer.backward(lambda rows: model(rows).mean(), torch.ones(24, 8))

    for _ in range(3):
        step()
    everyones(None)
    if RANK == 1:
        os.kill(os.getpid(), signal.SIGKILL)
    with pytest.raises(RuntimeError, match=r"lost rank 1 \(on b\)"):
        step()


for check in sys.argv[1:]:
    globals()[check]()
    print(check)
