"""One rank, which repeats a broadcast and an all-reduce in a group with multicast and compression.

The arguments name the applications of the plain group and of that one, so that status counts them apart.
"""

import os
import sys
from datetime import timedelta

import torch
import torch.distributed as dist

import braid.torch  # noqa: F401

COUNT = (2 << 20) + 1
TIMEOUT = timedelta(seconds=90)

os.environ.update(BRAID_APP=sys.argv[1], BRAID_MULTICAST="off", BRAID_COMPRESSION="off")
dist.init_process_group("braid", timeout=TIMEOUT)
os.environ.update(BRAID_APP=sys.argv[2], BRAID_MULTICAST="auto", BRAID_COMPRESSION="on")
THRIFTY = dist.new_group(timeout=TIMEOUT)


def noise(rank):
    return torch.randn(COUNT, generator=torch.Generator().manual_seed(rank))


def sparse(rank):
    return torch.where(noise(rank) > 2, noise(rank), 0)


def compare(operation, own, expected, **arguments):
    plain, thrifty = own.clone(), own.clone()
    operation(plain, **arguments)
    operation(thrifty, group=THRIFTY, **arguments)
    torch.testing.assert_close(plain, expected)
    same = torch.equal(plain.view(torch.int32), thrifty.view(torch.int32))
    print(f"{operation.__name__}: {'same' if same else 'different'}")


compare(dist.broadcast, noise(dist.get_rank()), noise(0), src=0)
compare(dist.all_reduce, sparse(dist.get_rank()), sum(map(sparse, range(dist.get_world_size()))))
dist.destroy_process_group()
