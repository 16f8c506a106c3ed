"""All of JAX's devices, in this process and in others, and the checks that keep those processes together.

Where a mesh is None there is no sharding, and arrays stay as they are.
"""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import jax
import numpy as np
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec
from numpy.typing import NDArray

from bayesembed.data.errors import DataError

_AXIS = "devices"
_FAILED = bytes(hashlib.sha256().digest_size)


class Disagreement(DataError):
    """The processes of a sharded fit have parted ways. All of them raise it."""


def every_device() -> Mesh:
    # On an automatic axis the compiler splits the work, and the program still means what it does on one device.
    return Mesh(np.array(jax.devices()), (_AXIS,), axis_types=(AxisType.Auto,))


def copied(arrays: Any, mesh: Mesh | None) -> Any:
    """A tree of arrays that every process holds, with a copy on each device."""
    if mesh is None:
        return arrays
    everywhere = NamedSharding(mesh, PartitionSpec())
    return jax.tree.map(lambda x: jax.make_array_from_process_local_data(everywhere, np.asarray(x)), arrays)


def split(rows: jax.Array, mesh: Mesh | None) -> jax.Array:
    """Inside a jitted function: gives each device a share of the rows, and so of all that is computed from them."""
    if mesh is None:
        return rows
    if len(rows) < mesh.size:
        raise DataError(
            f"A minibatch of {len(rows)} cannot be split among {mesh.size} devices. "
            "Use a larger `subsample_size` or fewer devices, or fit without `sharded=True`."
        )
    return jax.lax.with_sharding_constraint(rows, NamedSharding(mesh, PartitionSpec(_AXIS)))


def whole(arrays: Any, mesh: Mesh | None) -> Any:
    """Inside a jitted function: gives every device all of these arrays, so that every process can read them."""
    return arrays if mesh is None else jax.lax.with_sharding_constraint(arrays, NamedSharding(mesh, PartitionSpec()))


def add_up(parts: NDArray[Any], mesh: Mesh) -> NDArray[Any]:
    """The sum over all devices, from a row for each of this process's."""
    with jax.enable_x64(True):
        sharding, shape = NamedSharding(mesh, PartitionSpec(_AXIS)), (mesh.size, *parts.shape[1:])
        return np.array(_sum(jax.make_array_from_process_local_data(sharding, parts, shape), mesh))


def local_places(mesh: Mesh) -> list[int]:
    """Where this process's devices come among all."""
    return [place for place, device in enumerate(mesh.devices) if device.process_index == jax.process_index()]


def agree(subject: str, values: Any) -> None:
    """Wait for the other processes, and raise unless each has come here with the same tree of values."""
    if jax.process_count() == 1:
        return
    digests = _exchange(_digest((subject, values)))
    if _FAILED in digests:
        raise Disagreement(f"Process {digests.index(_FAILED)} could not start the sharded fit. See its error.")
    if others := [process for process, digest in enumerate(digests) if digest != digests[0]]:
        raise Disagreement(
            f"Processes 0 and {others[0]} differ in {subject}. In a sharded fit every process makes the same call, "
            "with all the data, and runs the same versions on the same kind of machine."
        )


@contextmanager
def failing_together() -> Iterator[None]:
    """Pass an error on to the other processes, which would otherwise wait at their next `agree`."""
    try:
        yield
    except Exception as error:
        if jax.process_count() > 1 and not isinstance(error, Disagreement):
            _exchange(_FAILED)
        raise


_sum = jax.jit(lambda parts, mesh: whole(parts.sum(axis=0), mesh), static_argnums=1)


def _exchange(digest: bytes) -> list[bytes]:
    """Each process's digest. Every check sends the same shape, so that even unlike checks can meet."""
    mesh = every_device()
    parts = np.zeros((jax.local_device_count(), jax.process_count(), len(digest)), np.int32)
    parts[0, jax.process_index()] = list(digest)
    return [bytes(row.tolist()) for row in add_up(parts, mesh)]


def _digest(values: Any) -> bytes:
    digest = hashlib.sha256()
    for leaf in jax.tree.leaves(values):
        if isinstance(leaf, np.ndarray | jax.Array):
            digest.update(f"{leaf.dtype}{leaf.shape}".encode())
            digest.update(np.ascontiguousarray(leaf).data)
        else:
            digest.update(f"{leaf!r},".encode())
    return digest.digest()
